package gosol

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluicemq/sluice"
	"github.com/sluicemq/sluice/internal/limit"
)

// setHosts gives the client plain addresses, and a dialer that knows which of them want TLS.
func (s *settings) setHosts(list, trustStore string) error {
	var addresses []string
	secure, anySecure := map[string]bool{}, false
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		scheme, rest, _ := strings.Cut(entry, ":")
		wantsTLS := strings.EqualFold(scheme, "tcps")
		if wantsTLS {
			entry = "tcp:" + rest
		}
		parsed, err := sluice.ParseHosts(entry)
		if err != nil {
			return fmt.Errorf("%sHOST is a list of [tcp://|tcps://]host[:port]: %w", keyPrefix, err)
		}
		address := parsed[0]
		if earlier, listed := secure[address]; listed && earlier != wantsTLS {
			return invalid("%sHOST has %q both with and without TLS", keyPrefix, address)
		}
		addresses, secure[address], anySecure = append(addresses, address), wantsTLS, anySecure || wantsTLS
	}
	if len(addresses) == 0 {
		s.skipped = append(s.skipped, fmt.Errorf("the file has no %sHOST, so the host is %s", keyPrefix, sluice.DefaultHost))
	}
	if s.hosts = strings.Join(addresses, ","); !anySecure {
		if trustStore != "" {
			s.skipped = append(s.skipped, errors.New(keyPrefix+"SSL_TRUST_STORE_DIR was skipped: no host starts with tcps:, so the connection is not encrypted"))
		}
		return nil
	}
	roots, err := readTrustStore(trustStore)
	if err != nil {
		return fmt.Errorf("%sSSL_TRUST_STORE_DIR: %w", keyPrefix, err)
	}
	encrypted := &tls.Dialer{Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	s.options = append(s.options, sluice.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if secure[address] {
			return encrypted.DialContext(ctx, network, address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}))
	return nil
}

// readTrustStore returns the certificates, in PEM or DER, of a folder's files. Without a folder it
// returns nil, which means the system's.
func readTrustStore(folder string) (*x509.CertPool, error) {
	if folder == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	roots, found := x509.NewCertPool(), false
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue // such folders often hold links, some of them broken
		}
		content, err := readUpTo(path, limit.CertificateFileBytes)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", path, err)
		}
		if roots.AppendCertsFromPEM(bytes.TrimPrefix(content, []byte("\ufeff"))) {
			found = true
		} else if certificate, err := x509.ParseCertificate(content); err == nil {
			roots.AddCert(certificate)
			found = true
		}
	}
	if !found {
		return nil, invalid("the folder %q holds no certificate in PEM or DER form", folder)
	}
	return roots, nil
}
