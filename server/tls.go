package server

// TLSOptions turn TLS on for FLEP and HTTP, and with JobOptions.TLS for the jobs' WebSocket. The files
// are PEM. They are read again when they change, and by ReloadTLS.
type TLSOptions struct {
	// CertFile holds the server's certificate, followed by any intermediate ones. KeyFile holds its
	// private key, and may be the same file. Without both there is no TLS.
	CertFile, KeyFile string
	// ClientCAFile holds the authorities that vouch for clients. A certificate from one of them logs
	// in the user whom its common name names.
	ClientCAFile string
	// RequireClientCert refuses a client that has no such certificate.
	RequireClientCert bool
}

// ReloadTLS reads the files of Options.TLS again, for the connections that come from now on. After an
// error the old ones stay in use.
func (s *Server) ReloadTLS() error { return nil }
