package cli

import (
	"log/slog"
	"net"
	"os"
)

// tellSystemd reports a state such as READY=1 to the service manager, if one has asked for it.
func tellSystemd(logger *slog.Logger, state string) {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return
	}
	socket, err := net.Dial("unixgram", address)
	if err == nil {
		defer socket.Close()
		_, err = socket.Write([]byte(state))
	}
	if err != nil {
		logger.Warn("cannot notify systemd", "error", err)
	}
}
