//go:build cgo && (linux || darwin) && metalloid_pkgconfig

package native

// #cgo pkg-config: metalloid
import "C"
