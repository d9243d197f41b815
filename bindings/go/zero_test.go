package metalloid_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"metalloid"
)

// callEachMethod calls them with zero arguments, and wants this error from each that can return one.
func callEachMethod(t *testing.T, value any, want error, except ...string) {
	t.Helper()
	v := reflect.ValueOf(value)
	for i := range v.NumMethod() {
		method, name := v.Method(i), v.Type().Method(i).Name
		var arguments []reflect.Value
		for j := range method.Type().NumIn() {
			if in := method.Type().In(j); in == reflect.TypeFor[context.Context]() {
				arguments = append(arguments, reflect.ValueOf(t.Context()))
			} else if !method.Type().IsVariadic() || j < method.Type().NumIn()-1 {
				arguments = append(arguments, reflect.Zero(in))
			}
		}
		results := method.Call(arguments)
		last := results[len(results)-1]
		if last.Kind() == reflect.Func {
			for _, err := range last.Seq2() {
				last = err
			}
		} else if last.Type() != reflect.TypeFor[error]() {
			continue
		}
		if err, _ := last.Interface().(error); !errors.Is(err, want) && !slices.Contains(except, name) {
			t.Errorf("%T.%s gave %v, not %v", value, name, err, want)
		}
	}
}

func nilAndZero[T any]() []any { return []any{(*T)(nil), new(T)} }

// With no library these are the only values there are, so this also covers a build without cgo.
func TestNilAndZeroValues(t *testing.T) {
	want := metalloid.ErrClosed
	if metalloid.Version() == "" {
		want = metalloid.ErrUnavailable
	}
	for _, value := range slices.Concat(nilAndZero[metalloid.Device](), nilAndZero[metalloid.Buffer[float32]](),
		nilAndZero[metalloid.Tensor](), nilAndZero[metalloid.Library](), nilAndZero[metalloid.Kernel](),
		nilAndZero[metalloid.Model](), nilAndZero[metalloid.Cache](), nilAndZero[metalloid.Generation]()) {
		callEachMethod(t, value, want)
	}
	for i, err := range []error{
		errorOf(metalloid.NewBuffer[int32](nil, 1)),
		errorOf(metalloid.BufferFrom(new(metalloid.Device), []int32{1})),
		errorOf(metalloid.TensorFrom(nil, []int32{1})),
		errorOf(metalloid.AsTensor[int32](nil)),
		errorOf(metalloid.Values[int32](nil)),
		errorOf(metalloid.MatMul(nil, nil)),
		errorOf(metalloid.Embedding(new(metalloid.Tensor), nil)),
	} {
		if !errors.Is(err, want) {
			t.Errorf("call %d gave %v, not %v", i, err, want)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
