package config

import (
	"crypto"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"go.yaml.in/yaml/v4"
)

const maxKeyBytes = 1 << 20

// publicKey reads PEM text, or the file that text names. Its errors quote neither: it may be a private key by mistake.
func (d *decoder) publicKey(n *yaml.Node, text string) crypto.PublicKey {
	pem := []byte(text)
	if !strings.Contains(text, "-----BEGIN") {
		var err error
		if pem, err = d.readFile(d.path(text), maxKeyBytes); err != nil {
			d.errorf(n, "public_key is neither PEM text nor a file that can be read; check its name, which starts from the policy's directory")
			return nil
		}
	}
	if key, err := jwt.ParseRSAPublicKeyFromPEM(pem); err == nil {
		return key
	}
	if key, err := jwt.ParseECPublicKeyFromPEM(pem); err == nil {
		return key
	}
	if key, err := jwt.ParseEdPublicKeyFromPEM(pem); err == nil {
		return key
	}
	d.errorf(n, "public_key is not an RSA, ECDSA or Ed25519 public key; write what openssl pkey -pubout prints")
	return nil
}
