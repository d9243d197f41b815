//go:build cgo && (linux || darwin)

package native

// #include <metalloid.h>
import "C"

// No op has nearly so many results.
const maxResults = 16

func OpNames() ([]string, error) {
	var count C.size_t
	if err := check(C.metalloid_op_count(&count)); err != nil {
		return nil, err
	}
	names := make([]string, count)
	for i := range count {
		var info *C.metalloid_op_info
		if err := check(C.metalloid_op_at(i, &info)); err != nil {
			return nil, err
		}
		names[i] = C.GoString(info.name)
	}
	return names, nil
}

func (s stream) Op(name string, inputs []any, attributes map[string]any) ([]Array, error) {
	var a arena
	defer a.free()
	values := make([]C.metalloid_value, len(inputs))
	for i, input := range inputs {
		if array, ok := input.(Array); ok {
			tensor, err := s.toTensor(&a, array)
			if err != nil {
				return nil, err
			}
			defer C.metalloid_tensor_release(tensor)
			input = tensor
		}
		values[i] = a.value(input)
	}
	op := a.text(name)
	call := C.metalloid_op_call{
		struct_size: C.sizeof_metalloid_op_call,
		inputs:      store(&a, values...),
		input_count: C.size_t(len(values)),
		stream:      s.c,
	}
	call.attributes, call.attribute_count = a.namedValues(attributes)
	var outputs [maxResults]*C.metalloid_tensor
	var count C.size_t
	err := a.call(func() *C.metalloid_error { return C.metalloid_op_run(op, &call, &outputs[0], maxResults, &count) })
	if err != nil {
		return nil, err
	}
	for _, output := range outputs[:count] {
		defer C.metalloid_tensor_release(output)
	}
	var results []Array
	for _, output := range outputs[:count] {
		array, err := toArray(output)
		if err != nil {
			for _, result := range results {
				result.Buffer.Release()
			}
			return nil, err
		}
		results = append(results, array)
	}
	return results, nil
}

// toTensor makes the array this stream's for one call, so that the call waits on no other stream.
func (s stream) toTensor(a *arena, array Array) (*C.metalloid_tensor, error) {
	shape := make([]C.int64_t, len(array.Shape))
	for axis, extent := range array.Shape {
		shape[axis] = C.int64_t(extent)
	}
	layout := C.metalloid_layout{dtype: C.metalloid_dtype(array.DType), ndim: C.size_t(len(shape))}
	layout.shape = store(a, shape...)
	var tensor *C.metalloid_tensor
	err := a.call(func() *C.metalloid_error {
		return C.metalloid_tensor_from_buffer(s.c, array.Buffer.(buffer).c, &layout, 0, &tensor)
	})
	return tensor, err
}

// toArray may queue a copy on the tensor's stream.
func toArray(tensor *C.metalloid_tensor) (Array, error) {
	var dense *C.metalloid_tensor
	if err := check(C.metalloid_tensor_contiguous(tensor, &dense)); err != nil {
		return Array{}, err
	}
	defer C.metalloid_tensor_release(dense)
	var info *C.metalloid_tensor_info
	if err := check(C.metalloid_tensor_get_info(dense, &info)); err != nil {
		return Array{}, err
	}
	var whole buffer
	if err := check(C.metalloid_tensor_buffer(dense, &whole.c)); err != nil {
		return Array{}, err
	}
	defer whole.Release()
	memory, err := whole.Slice(int(info.offset)*int(C.metalloid_dtype_size(info.layout.dtype)), int(info.nbytes))
	shape := collect(info.layout.shape, info.layout.ndim, func(extent C.int64_t) int { return int(extent) })
	return Array{memory, DType(info.layout.dtype), shape}, err
}
