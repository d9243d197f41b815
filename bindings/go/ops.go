package metalloid

import "metalloid/internal/native"

// Attributes are what an op takes besides its inputs. Each is a bool, a number, a string, a [DType] or a slice of
// integers.
type Attributes map[string]any

// MatMul returns the product of (M, K) and (K, N) matrices, or of batches of them: (B, M, K) and (B, K, N). Batches
// broadcast, as in NumPy.
func MatMul(a, b *Tensor) (*Tensor, error) { return binaryOp("matmul", a, b) }

// Embedding returns the rows of a (V, D) table that the ids name, so its shape is that of ids and then D. An id outside
// the table gives [ErrIndex].
func Embedding(ids, table *Tensor) (*Tensor, error) { return binaryOp("embedding", ids, table) }

func binaryOp(name string, a, b *Tensor) (*Tensor, error) {
	if a.Device() == nil {
		return nil, notOpen("Tensor")
	}
	results, err := a.device.Op(name, nil, a, b)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// OpNames returns the names that [Device.Op] takes, sorted.
func OpNames() ([]string, error) {
	names, err := native.OpNames()
	return names, translate(err)
}

// Op runs one of the library's ops, and returns its results as new tensors. An input is a *[Tensor] of this device, a
// number, or nil for one that is left out.
func (d *Device) Op(name string, attributes Attributes, inputs ...any) ([]*Tensor, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	var held loans
	defer held.giveBack()
	nativeInputs := make([]any, len(inputs))
	for i, input := range inputs {
		if tensor, ok := input.(*Tensor); ok {
			memory, err := held.borrow(tensor.contents())
			if err != nil {
				return nil, err
			}
			if tensor.device.native != d.native {
				return nil, newError(ErrArgument, "%s: input %d is on %v, not on %v", name, i, tensor.device, d)
			}
			nativeInputs[i] = native.Array{Buffer: memory, DType: native.DType(tensor.dtype), Shape: tensor.shape}
		} else if nativeInputs[i] = number(input); nativeInputs[i] == nil && input != nil {
			return nil, newError(ErrArgument, "%s: input %d is a %T, not a *Tensor, a real number or nil", name, i, input)
		}
	}
	nativeAttributes := make(map[string]any, len(attributes))
	for key, value := range attributes {
		if nativeAttributes[key] = attribute(value); nativeAttributes[key] == nil {
			return nil, newError(ErrArgument, "%s: attribute '%s' is a %T, not a bool, a real number, a string, a DType "+
				"or a slice of integers", name, key, value)
		}
	}
	var results []native.Array
	err := d.run(func(stream native.Stream) (err error) {
		results, err = stream.Op(name, nativeInputs, nativeAttributes)
		return err
	})
	return d.adoptArrays(results, err)
}
