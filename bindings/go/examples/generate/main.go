// Continues a sequence of token ids with a Hugging Face model, and prints each new id as it comes. Ctrl-C stops it.
//
//	go run ./examples/generate [-n 32] [-temperature 0] FOLDER ID...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"

	"metalloid"
)

func main() {
	log.SetFlags(0)
	count := flag.Int("n", 32, "the most tokens to generate")
	temperature := flag.Float64("temperature", 0, "0 takes the likeliest token")
	flag.Parse()
	if flag.NArg() < 2 {
		log.Fatal("usage: generate [-n 32] [-temperature 0] FOLDER ID...")
	}
	request := metalloid.Request{MaxTokens: *count, Temperature: float32(*temperature)}
	for _, argument := range flag.Args()[1:] {
		id, err := strconv.ParseInt(argument, 10, 32)
		if err != nil {
			log.Fatalf("%q is not a token id", argument)
		}
		request.Prompt = append(request.Prompt, int32(id))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := generate(ctx, flag.Arg(0), request); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func generate(ctx context.Context, folder string, request metalloid.Request) error {
	device, err := metalloid.Best()
	if err != nil {
		return err
	}
	model, err := device.LoadModel(folder, nil)
	if err != nil {
		return err
	}
	defer model.Close()
	for token, err := range model.Generate(ctx, request, nil) {
		if err != nil {
			return err
		}
		fmt.Println(token)
	}
	return nil
}
