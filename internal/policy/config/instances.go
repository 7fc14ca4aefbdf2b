package config

import (
	"fmt"
	"reflect"
	"strings"
)

const (
	autoInstances = "auto"
	maxInstances  = 1_000_000
)

// Instances is how many instances share the store: a number, or auto.
type Instances struct {
	Count int
	// Auto says that they are counted through the store.
	Auto bool
}

// UnmarshalText reads a whole number, or auto.
func (i *Instances) UnmarshalText(text []byte) error {
	*i = Instances{Auto: strings.EqualFold(string(text), autoInstances)}
	if i.Auto {
		return nil
	}
	err := parsePlain(reflect.ValueOf(&i.Count).Elem(), string(text))
	switch {
	case err != nil:
		return fmt.Errorf("%q is not a number of instances; write a whole number such as 3, or %s", text, autoInstances)
	case i.Count < 1:
		return fmt.Errorf("%s is too small; write at least 1, or %s", text, autoInstances)
	case i.Count > maxInstances:
		return fmt.Errorf("%s is too large; write at most %d", text, maxInstances)
	}
	return nil
}

// plain is the value as it is written in JSON.
func (i Instances) plain() any {
	if i.Auto {
		return autoInstances
	}
	return i.Count
}
