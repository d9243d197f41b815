// Multiplies batches of matrices in two ways: with a kernel of its own on a 3D grid, and with the built-in MatMul.
package main

import (
	_ "embed"
	"fmt"
	"log"

	"metalloid"
)

//go:embed batched_mm.metal
var source string

type BatchParams struct {
	Batch, M, K, N int32
}

func main() {
	const batch, m, k, n = 2, 2, 3, 2
	device := must(metalloid.Best())
	library := must(device.Compile(source, nil))
	defer library.Close()
	if err := library.Ensure("batched_multiply"); err != nil {
		log.Fatal(err)
	}

	values := []float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	a := must(metalloid.TensorFrom(device, values, batch, m, k))
	defer a.Close()
	b := must(metalloid.TensorFrom(device, values, batch, k, n))
	defer b.Close()
	c := must(metalloid.NewBuffer[float32](device, batch*m*n))
	defer c.Close()

	err := library.Run("batched_multiply", metalloid.Threads(n, m, batch), BatchParams{batch, m, k, n}, a, b, c)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("kernel:", must(c.Read()))

	product := must(metalloid.MatMul(a, b))
	defer product.Close()
	fmt.Println("MatMul:", must(metalloid.Values[float32](product)), "of shape", product.Shape())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
