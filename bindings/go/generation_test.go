//go:build cgo

package metalloid_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"metalloid"
)

const vocabulary, longPrompt = 256, 400_000

// writeModel writes a random Llama of one layer.
func writeModel(t *testing.T) string {
	const width = 64
	header, data := map[string]any{}, []byte{}
	add := func(name string, scale float64, shape ...int) {
		count := 1
		for _, extent := range shape {
			count *= extent
		}
		start := len(data)
		data = must(binary.Append(data, binary.LittleEndian, randomFloats(uint64(start), count, scale)))
		header[name+".weight"] = map[string]any{"dtype": "F32", "shape": shape, "data_offsets": []int{start, len(data)}}
	}
	add("model.embed_tokens", 1, vocabulary, width)
	add("lm_head", 0.5, vocabulary, width)
	for _, name := range []string{"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"} {
		add("model."+name, 1, width)
	}
	for _, name := range []string{"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"} {
		add("model.layers.0."+name+"_proj", 0.2, width, width)
	}
	text := must(json.Marshal(header))
	config := must(json.Marshal(map[string]any{
		"model_type": "llama", "vocab_size": vocabulary, "hidden_size": width, "intermediate_size": width,
		"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 2 * longPrompt,
		"rms_norm_eps": 1e-5, "eos_token_id": 255,
	}))
	folder := t.TempDir()
	succeed(os.WriteFile(filepath.Join(folder, "config.json"), config, 0o600))
	contents := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data)
	succeed(os.WriteFile(filepath.Join(folder, "model.safetensors"), contents, 0o600))
	return folder
}

func withModel(t *testing.T, test func(*testing.T, *metalloid.Model)) {
	folder := writeModel(t)
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		test(t, closeLater(t, must(device.LoadModel(folder, nil))))
	})
}

func request(maxTokens int, prompt ...int32) metalloid.Request {
	return metalloid.Request{Prompt: prompt, MaxTokens: maxTokens, StopTokens: []int32{}}
}

func collect[T any](items iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

func generate(model *metalloid.Model, request metalloid.Request, cache *metalloid.Cache) []int32 {
	return must(collect(model.Generate(context.Background(), request, cache)))
}

func TestGenerateFollowsTheLogits(t *testing.T) {
	withModel(t, func(t *testing.T, model *metalloid.Model) {
		info := model.Info()
		expect(t, []any{info.Architecture, info.DType, info.Vocabulary, info.StopTokens},
			[]any{"llama", metalloid.DTypeFloat32, vocabulary, []int32{255}})

		greedy := request(12, 1, 2, 3)
		tokens := generate(model, greedy, nil)
		expect(t, len(tokens), 12)
		logits := closeLater(t, must(model.Logits(slices.Concat(greedy.Prompt, tokens))))
		expect(t, logits.Shape(), []int{15, vocabulary})
		rows := slices.Collect(slices.Chunk(must(metalloid.Values[float32](logits)), vocabulary))
		for i, token := range tokens {
			expect(t, int(token), slices.Index(rows[2+i], slices.Max(rows[2+i])))
		}

		stopped := greedy
		stopped.StopTokens = tokens[4:5]
		expect(t, generate(model, stopped, nil), tokens[:slices.Index(tokens, tokens[4])+1])
		expect(t, len(generate(model, request(0, 1), nil)), 256)

		hot := greedy
		hot.Temperature, hot.Seed = 20, 7
		drawn := generate(model, hot, nil)
		expect(t, generate(model, hot, nil), drawn)
		if hot.Seed++; slices.Equal(generate(model, hot, nil), drawn) {
			t.Error("another seed drew the same tokens")
		}
		hot.TopK = 1
		expect(t, generate(model, hot, nil), tokens)
		hot.TopK, hot.TopP = 0, 1e-6
		expect(t, generate(model, hot, nil), tokens)
	})
}

func TestBatchesAndGoroutines(t *testing.T) {
	withModel(t, func(t *testing.T, model *metalloid.Model) {
		requests := []metalloid.Request{request(5, 1, 2, 3), request(9, 7), request(100_000, 4, 4)}
		batch := closeLater(t, must(model.Start(t.Context(), requests, nil)))
		answers := make([][]int32, 3)
		for output, err := range batch.All() {
			succeed(err)
			answers[output.Sequence] = append(answers[output.Sequence], output.Token)
			if len(answers[2]) == 3 {
				succeed(batch.Cancel(2))
			}
		}
		expect(t, errorOf(batch.Next()), io.EOF)
		expect(t, []metalloid.Finish{must(batch.Finish(1)), must(batch.Finish(2))},
			[]metalloid.Finish{metalloid.FinishMaxTokens, metalloid.FinishCancelled})
		statistics := must(batch.Statistics())
		expect(t, []int{statistics.PromptTokens, statistics.GeneratedTokens}, []int{6, 5 + 9 + 3})
		expectError(t, batch.Cancel(3), metalloid.ErrArgument)
		expectError(t, errorOf(batch.Finish(-1)), metalloid.ErrIndex)

		requests[2].MaxTokens = 3
		together(70, func(i int) { expect(t, generate(model, requests[i%3], nil), answers[i%3]) })
	})
}

func TestCache(t *testing.T) {
	withModel(t, func(t *testing.T, model *metalloid.Model) {
		cache := closeLater(t, must(metalloid.NewCache()))
		first := request(100_000, 5, 6, 7, 8)
		for _, err := range model.Generate(t.Context(), first, cache) {
			succeed(err)
			expectError(t, errorOf(model.Start(t.Context(), []metalloid.Request{first}, cache)), metalloid.ErrArgument, "in use")
			break
		}
		second := request(6, 5, 6, 7, 9, 9)
		generation := closeLater(t, must(model.Start(t.Context(), []metalloid.Request{second}, cache)))
		// A generation keeps what it needs.
		succeed(cache.Close())
		var tokens []int32
		for _, output := range must(collect(generation.All())) {
			tokens = append(tokens, output.Token)
		}
		expect(t, tokens, generate(model, second, nil))
		expect(t, must(generation.Statistics()).ReusedTokens, 3)
		expectError(t, errorOf(collect(model.Generate(t.Context(), second, cache))), metalloid.ErrClosed, "Cache")
	})
}

func TestCancelling(t *testing.T) {
	withModel(t, func(t *testing.T, model *metalloid.Model) {
		cache := closeLater(t, must(metalloid.NewCache()))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var errs []error
		for _, err := range model.Generate(ctx, request(100_000, 1), cache) {
			if errs = append(errs, err); len(errs) == 2 {
				cancel()
			}
		}
		expect(t, errs, []error{nil, nil, context.Canceled})
		expect(t, errorOf(collect(model.Generate(ctx, request(1, 1), cache))), context.Canceled)

		// The cache is free as soon as cancel returns, and an answer that is whole by then has no error.
		for i := range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			generation := closeLater(t, must(model.Start(ctx, []metalloid.Request{request(1+i%2*1000, 1)}, cache)))
			must(generation.Next())
			cancel()
			if i%2 == 0 {
				expect(t, errorOf(generation.Next()), io.EOF)
			}
		}

		// Reading this prompt takes far longer than these wait, and would end in a token.
		long := []metalloid.Request{request(1, make([]int32, longPrompt)...)}
		ctx, cancel = context.WithCancel(t.Context())
		defer cancel()
		generation := closeLater(t, must(model.Start(ctx, long, cache)))
		time.AfterFunc(20*time.Millisecond, cancel)
		expect(t, errorOf(generation.Next()), context.Canceled)
		expect(t, must(generation.Finish(0)), metalloid.FinishCancelled)

		generation = must(model.Start(t.Context(), long, cache))
		time.AfterFunc(20*time.Millisecond, func() { succeed(generation.Close()) })
		expectError(t, errorOf(generation.Next()), metalloid.ErrClosed)
		callEachMethod(t, generation, metalloid.ErrClosed, "Close")
		expect(t, generate(model, request(4, 0, 0, 3), cache), generate(model, request(4, 0, 0, 3), nil))
	})
}

func TestADroppedGenerationIsFreedUnderALiveContext(t *testing.T) {
	folder := writeModel(t)
	before := must(cpu().MemoryInUse())
	model := must(cpu().LoadModel(folder, nil))
	must(must(model.Start(t.Context(), []metalloid.Request{request(100_000, 1)}, nil)).Next())
	succeed(model.Close())
	callEachMethod(t, model, metalloid.ErrClosed, "Close")
	expectMemoryBack(t, cpu(), before+model.Info().WeightBytes/2)
}

func TestModelOptionsAndMistakes(t *testing.T) {
	folder := writeModel(t)
	options := metalloid.ModelOptions{DType: metalloid.DTypeBFloat16, Bits: 8, GroupSize: 32}
	model := closeLater(t, must(cpu().LoadModel(folder, &options)))
	expect(t, []any{model.Info().DType, model.Info().Bits}, []any{metalloid.DTypeBFloat16, 8})

	expectError(t, errorOf(cpu().LoadModel(folder, &metalloid.ModelOptions{Bits: 3})), metalloid.ErrArgument, "3")
	expectError(t, errorOf(cpu().LoadModel(t.TempDir(), nil)), metalloid.ErrFile, "config.json")
	for _, bad := range []metalloid.Request{
		{}, request(1, vocabulary), request(-1, 1), {Prompt: []int32{1}, TopK: 1 << 32}, {Prompt: []int32{1}, TopP: 2},
	} {
		if _, err := collect(model.Generate(t.Context(), bad, nil)); !errors.Is(err, metalloid.ErrArgument) {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}
