// Looks tokens up in an embedding table.
package main

import (
	"fmt"
	"log"
	"slices"

	"metalloid"
)

func main() {
	const vocabulary, width = 4, 3
	device := must(metalloid.Best())
	weights := []float32{0, 0.1, 0.2, 1, 1.1, 1.2, 2, 2.1, 2.2, 3, 3.1, 3.2}
	table := must(metalloid.TensorFrom(device, weights, vocabulary, width))
	defer table.Close()
	ids := must(metalloid.TensorFrom(device, []int32{3, 0, 3}))
	defer ids.Close()

	rows := must(metalloid.Embedding(ids, table))
	defer rows.Close()
	for row := range slices.Chunk(must(metalloid.Values[float32](rows)), width) {
		fmt.Println(row)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
