package config

const hidden = "(hidden)"

// Secret is text that is never printed, logged or marshalled. The zero Secret is unset.
type Secret struct {
	// Behind a pointer, because fmt reads unexported fields without calling their methods.
	text *string
}

// NewSecret hides text.
func NewSecret(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{&text}
}

// Reveal returns the text, for the one place that has to send or compare it.
func (s Secret) Reveal() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}

// IsSet reports whether there is a secret.
func (s Secret) IsSet() bool { return s.text != nil }

// String returns a placeholder.
func (s Secret) String() string {
	if s.text == nil {
		return ""
	}
	return hidden
}

// MarshalText returns the placeholder, for JSON and logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText hides text.
func (s *Secret) UnmarshalText(text []byte) error {
	*s = NewSecret(string(text))
	return nil
}
