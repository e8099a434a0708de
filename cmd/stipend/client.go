package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/settings"
)

// connect returns a client with STIPEND_TOKEN or, without it, with a token
// minted for the subject. An empty subject is the operator.
func (a *app) connect(subject string) (*cli.Client, error) {
	s, err := a.commandSettings()
	if err != nil {
		return nil, err
	}
	token := s.Token
	if token == "" || subject != "" {
		claims := auth.Claims{Subject: subject, TTL: 12 * time.Hour, Scopes: strings.Fields(s.PersonScope)}
		if subject == "" {
			claims = operatorClaims(s.Local, "", claims.TTL)
		}
		if token, err = mint(s.Local, claims, false); err != nil {
			return nil, err
		}
	}
	addr, transport, err := route(s)
	if err != nil {
		return nil, err
	}
	return cli.Dial(addr, transport, token)
}

// route returns the service's address and transport credentials. A token leaves
// this machine in the clear only if the address starts with http://.
func route(s settings.Commands) (string, credentials.TransportCredentials, error) {
	addr, plain := strings.CutPrefix(strings.TrimSuffix(s.Addr, "/"), "http://")
	addr, secure := strings.CutPrefix(addr, "https://")
	if addr == "" {
		addr, plain = dialAddr(s.GRPCAddr), s.TLSCert == ""
	}
	host, _, _ := net.SplitHostPort(addr)
	loopback := host == "localhost" || net.ParseIP(host).IsLoopback()
	switch {
	case plain:
	case s.CA != "":
		config, err := tlsWithCA(s.CA)
		return addr, credentials.NewTLS(config), err
	case s.TLSCert != "" && (loopback || s.Addr == ""):
		config, err := tlsPinnedTo(s.TLSCert)
		return addr, credentials.NewTLS(config), err
	case secure || !loopback:
		return addr, credentials.NewTLS(&tls.Config{}), nil
	}
	return addr, insecure.NewCredentials(), nil
}

// dialAddr turns an address to listen on into one to call.
func dialAddr(addr string) string {
	if host, port, err := net.SplitHostPort(addr); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return addr
}

func tlsWithCA(file string) (*tls.Config, error) {
	data, err := os.ReadFile(file)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(data) {
		err = errors.New("the file has no PEM certificate")
	}
	if err != nil {
		return nil, fmt.Errorf("STIPEND_TRUSTED_CA: %w", err)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// tlsPinnedTo accepts only the local instance's own certificate, whose names need
// not include the loopback address that it is called at.
func tlsPinnedTo(file string) (*tls.Config, error) {
	data, err := os.ReadFile(file)
	own, _ := pem.Decode(data)
	if err == nil && own == nil {
		err = errors.New("the file has no PEM certificate")
	}
	if err != nil {
		return nil, fmt.Errorf("STIPEND_TLS_CERT: %w", err)
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, own.Bytes) {
			return errors.New("the server's certificate is not the one in STIPEND_TLS_CERT")
		}
		return nil
	}}, nil
}
