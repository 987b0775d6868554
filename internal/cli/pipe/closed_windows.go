package pipe

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// isClosed reports whether err says that the reader of a pipe has gone.
func isClosed(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// OnClose does nothing on Windows, where only the next write shows that the reader has gone.
func OnClose(*os.File, func()) {}
