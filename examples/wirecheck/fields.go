package main

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const withheld = "(a name that may be data)"

// fieldName leaves out what looks like an id, a date, a number, an address or a
// person's name.
var fieldName = regexp.MustCompile(`^[a-z][a-zA-Z_]{0,39}(_\d)?$`)

// noteUnknown lists the members of raw that T's json tags do not name.
func noteUnknown[T any](r *report, path string, raw []byte) { r.walk(path, raw, reflect.TypeFor[T]()) }

// walk never looks inside an unknown member, and names nothing in an object that
// has no known member: either may be a map whose keys are data.
func (r *report) walk(path string, raw []byte, t reflect.Type) {
	var items []json.RawMessage
	if t.Kind() == reflect.Slice && json.Unmarshal(raw, &items) == nil {
		for _, item := range items {
			r.walk(path+"[]", item, t.Elem())
		}
	}
	known := members(t)
	var object map[string]json.RawMessage
	if len(known) == 0 || json.Unmarshal(raw, &object) != nil {
		return
	}
	recognised := false
	for name, member := range known {
		if value, ok := object[name]; ok {
			recognised = true
			r.walk(path+"."+name, value, member)
			delete(object, name)
		}
	}
	for name := range object {
		if !recognised || !fieldName.MatchString(name) || r.holdsSecret(name) {
			name = withheld
		}
		if r.unknown == nil {
			r.unknown = map[string]bool{}
		}
		r.unknown[path+"."+name] = true
	}
}

func (r *report) holdsSecret(text string) bool {
	return slices.ContainsFunc(r.secrets, func(secret string) bool {
		secret = strings.TrimSpace(secret)
		return secret != "" && strings.Contains(text, secret)
	})
}

// members returns the types of a struct's fields by their JSON names.
func members(t reflect.Type) map[string]reflect.Type {
	known := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				known[name] = field.Type
			}
		}
	}
	return known
}

// mentioned returns the field names of the types that err's text has as words.
// That points at the cause and repeats nothing that a vendor chose.
func mentioned(err error, types ...reflect.Type) []string {
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') })
	known := map[string]bool{}
	for len(types) > 0 {
		t := types[0]
		if types = types[1:]; t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		for name, member := range members(t) {
			known[name], types = true, append(types, member)
		}
	}
	return slices.DeleteFunc(words, func(word string) bool {
		defer delete(known, word)
		return !known[word]
	})
}
