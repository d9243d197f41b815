//go:build cgo && (linux || darwin) && !metalloid_pkgconfig

package native

// Four folders up is the checkout, or the prefix of the copy that "make install" makes. After those comes the default
// prefix. The compiler and the loader pass over a folder that is not there.

// #cgo CFLAGS: -I${SRCDIR}/../../../../include -I/usr/local/include
// #cgo LDFLAGS: -L${SRCDIR}/../../../../build -Wl,-rpath,${SRCDIR}/../../../../build
// #cgo LDFLAGS: -L${SRCDIR}/../../../../lib -Wl,-rpath,${SRCDIR}/../../../../lib
// #cgo LDFLAGS: -L/usr/local/lib -Wl,-rpath,/usr/local/lib -lmetalloid
import "C"
