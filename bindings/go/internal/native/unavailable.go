//go:build !cgo || !(linux || darwin)

package native

const Available = false

var errUnavailable = &Error{Status: Unavailable}

func Version() string             { return "" }
func Devices() ([]Device, error)  { return nil, errUnavailable }
func Best() (Device, error)       { return nil, errUnavailable }
func Open(string) (Device, error) { return nil, errUnavailable }
func OpNames() ([]string, error)  { return nil, errUnavailable }
func NewCache() (Cache, error)    { return nil, errUnavailable }
