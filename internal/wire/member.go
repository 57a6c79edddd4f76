package wire

import "fmt"

// Member returns the value of one member of an object, or nil if it is missing or
// null. The other members need only be grammatical, so none of them can hide it.
func Member(object []byte, name string) (Raw, error) {
	var value []byte
	var found int
	err := Skim(object, func(r *Reader) {
		for other := range r.Members() {
			if string(other) == name {
				value = r.Raw()
				found++
			}
		}
	})
	switch {
	case err != nil:
		return nil, err
	case found > 1:
		return nil, fmt.Errorf("%q is a duplicate name", name)
	}
	return value, nil
}

// DecodeMember is [Decode] for one [Member]. If that is missing, into stays as it is.
func DecodeMember[T any](object []byte, name string, into *T) error {
	value, err := Member(object, name)
	if value == nil {
		return err
	}
	if err := Decode(value, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Lookup returns the value at a path of names, or nil if there is none that is unambiguous.
func Lookup(data []byte, path ...string) Raw {
	for _, name := range path {
		if !IsObject(Trim(data)) {
			return nil
		}
		data, _ = Member(data, name)
	}
	return data
}

// Find decodes the value at a path of names, and reports whether it was there
// and readable. It is for the optional details of a reply.
func Find[T any](data []byte, into *T, path ...string) bool {
	var found T
	value := Lookup(data, path...)
	if IsAbsent(value) || Decode(value, &found) != nil {
		return false
	}
	*into = found
	return true
}
