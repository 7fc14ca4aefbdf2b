package config

import "reflect"

// HeaderNames returns the canonical name of every header that the policy names,
// under whatever key. It goes by type, so that a new key cannot be forgotten.
func (p *Policy) HeaderNames() map[string]bool {
	names := map[string]bool{}
	collectHeaderNames(names, reflect.ValueOf(p))
	return names
}

func collectHeaderNames(names map[string]bool, v reflect.Value) {
	switch value := v.Interface().(type) {
	case HeaderName:
		if value != "" {
			names[string(value)] = true
		}
		return
	case KeyPart:
		collectHeaderOfPart(names, value)
		return
	case KeySource:
		collectHeaderOfPart(names, KeyPart(value))
		return
	case []Client:
		return // they name no header, and there can be a million
	}

	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			collectHeaderNames(names, v.Elem())
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			collectHeaderNames(names, item)
		}
	case reflect.Map:
		for key, item := range v.Seq2() {
			collectHeaderNames(names, key)
			collectHeaderNames(names, item)
		}
	case reflect.Struct:
		for field, item := range v.Fields() {
			if field.IsExported() && (field.Anonymous || field.Tag.Get("key") != "") {
				collectHeaderNames(names, item)
			}
		}
	default:
	}
}

func collectHeaderOfPart(names map[string]bool, part KeyPart) {
	switch part.Kind {
	case PartHeader:
		names[part.Name] = true
	case PartCookie:
		names["Cookie"] = true
	case SourceBearer:
		names["Authorization"] = true
	default:
	}
}
