package main

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stipend/stipend/test/rig"
)

func TestCommandsTrustOnlyTheInstancesCertificateOrTheOneGiven(t *testing.T) {
	certSource := httptest.NewTLSServer(nil)
	certSource.Close()
	der, err := x509.MarshalPKCS8PrivateKey(certSource.TLS.Certificates[0].PrivateKey)
	write := func(kind string, data []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		if err := errors.Join(err, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600)); err != nil {
			t.Fatal(err)
		}
		return file
	}
	cert := write("CERTIFICATE", certSource.Certificate().Raw)
	sh := serving(t, "STIPEND_TLS_CERT="+cert, "STIPEND_TLS_KEY="+write("PRIVATE KEY", der))
	has(t, sh.ok("setup"), "echo")
	sh.with("STIPEND_TLS_CERT="+write("CERTIFICATE", []byte("another"))).fails("is not the one in STIPEND_TLS_CERT", "setup")

	s, _ := (&app{environ: sh.environ}).commandSettings()
	remote := shell{t: t}.with("STIPEND_ADDR=https://"+s.GRPCAddr, "STIPEND_TOKEN="+rig.OperatorToken())
	remote.fails("certificate", "setup")
	has(t, remote.with("STIPEND_TRUSTED_CA="+cert).ok("setup"), "echo")
}

func TestVersionNamesTheBuild(t *testing.T) {
	has(t, shell{t: t}.ok("version"), "stipend", runtime.GOOS)
}
