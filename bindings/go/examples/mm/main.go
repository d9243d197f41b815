// Multiplies two matrices with a kernel of its own, which is embedded in the program.
package main

import (
	_ "embed"
	"fmt"
	"log"

	"metalloid"
)

//go:embed mm.metal
var source string

type MatrixParams struct {
	ARows, ACols, BCols int32
}

func main() {
	device := must(metalloid.Best())
	library := must(device.Compile(source, nil))
	defer library.Close()

	a := must(metalloid.BufferFrom(device, []float32{1, 2, 3, 4, 5, 6}))
	defer a.Close()
	b := must(metalloid.BufferFrom(device, []float32{7, 8, 9, 10, 11, 12}))
	defer b.Close()
	c := must(metalloid.NewBuffer[float32](device, 2*2))
	defer c.Close()

	params := MatrixParams{ARows: 2, ACols: 3, BCols: 2}
	if err := library.Run("matrix_multiply", metalloid.Threads(2, 2), params, a, b, c); err != nil {
		log.Fatal(err)
	}
	fmt.Println(must(c.Read()))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
