package metalloid

import (
	"slices"
	"sync/atomic"

	"metalloid/internal/native"
)

// A Model is a language model's weights on a device. It takes and gives token ids. Any number of goroutines may
// generate with one at once.
type Model struct {
	handle *handle[native.Model]
	device *Device
	info   ModelInfo
}

// ModelOptions are those of [Device.LoadModel]. The zero value has the defaults.
type ModelOptions struct {
	// DType is that of the weights and the cache: float32, float16 or bfloat16. By default it is the stored one.
	DType DType
	// Bits of 4 or 8 quantises the matrices while they load.
	Bits int
	// GroupSize is the number of quantised weights that share a scale: 32, 64 (the default) or 128.
	GroupSize int
}

// ModelInfo describes a model.
type ModelInfo struct {
	// Architecture is "llama", "qwen2", "qwen3" or "gemma3_text".
	Architecture string
	DType        DType
	// Bits is the fewest that any matrix has, or 0 if none is quantised.
	Bits       int
	Vocabulary int
	// Context is the most tokens in a prompt and its answer together.
	Context     int
	StopTokens  []int32
	WeightBytes int64
}

// LoadModel reads a Hugging Face folder: config.json, and safetensors files. The options may be nil.
func (d *Device) LoadModel(folder string, options *ModelOptions) (*Model, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	o := orZero(options)
	model, err := d.native.LoadModel(folder, native.DType(o.DType), o.Bits, o.GroupSize)
	if err != nil {
		return nil, translate(err)
	}
	info := model.Info()
	return &Model{newHandle(model), d, ModelInfo{
		info.Architecture, DType(info.DType), info.Bits, info.Vocabulary, info.Context, info.StopTokens, info.WeightBytes,
	}}, nil
}

// Device returns the one that has the weights.
func (m *Model) Device() *Device { return orZero(m).device }

// Info describes the model.
func (m *Model) Info() ModelInfo {
	info := orZero(m).info
	info.StopTokens = slices.Clone(info.StopTokens)
	return info
}

// Logits returns float32 scores of shape (tokens, vocabulary). Row i scores the token that follows tokens[i].
func (m *Model) Logits(tokens []int32) (*Tensor, error) {
	r, err := orZero(m).handle.use("Model")
	if err != nil {
		return nil, err
	}
	defer r.done()
	m.device.modelTurns <- struct{}{}
	defer func() { <-m.device.modelTurns }()
	logits, err := r.object.Logits(tokens)
	if err != nil {
		return nil, translate(err)
	}
	return &Tensor{newHandle(logits.Buffer), m.device, DType(logits.DType), logits.Shape}, nil
}

// Close frees the weights, once the generations that have started are closed too. A second Close does nothing.
func (m *Model) Close() error { return orZero(m).handle.close("Model") }

// A Cache keeps the keys and values of one generation for the next, which then skips the tokens that its prompts still
// start with. It grows as needed, and serves one generation at a time.
type Cache struct {
	handle *handle[*cacheState]
}

type cacheState struct {
	native.Cache
	latest atomic.Pointer[resource[*generation]]
}

// NewCache returns an empty cache.
func NewCache() (*Cache, error) {
	cache, err := native.NewCache()
	if err != nil {
		return nil, translate(err)
	}
	return &Cache{newHandle(&cacheState{Cache: cache})}, nil
}

// Close frees the cache, once a generation that uses it is closed too. A second Close does nothing.
func (c *Cache) Close() error { return orZero(c).handle.close("Cache") }
