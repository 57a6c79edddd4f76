package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
)

// Authorizer decides whether a request may use the console, and names its user for the
// log. Only a POST changes anything, so refusing those makes a user read-only.
//
// When it refuses, it may answer through w, as with a redirect to a login page. If it
// does not, the answer is 403.
type Authorizer func(w http.ResponseWriter, r *http.Request) (user string, ok bool)

// Password admits whoever gives this password by HTTP basic authentication, under any
// user name. An empty password admits nobody. Serve it over TLS or on loopback, and make
// the password long, since guesses are not limited.
func Password(password string) Authorizer {
	want := sha256.Sum256([]byte(password))
	return func(w http.ResponseWriter, r *http.Request) (string, bool) {
		user, given, _ := r.BasicAuth()
		got := sha256.Sum256([]byte(given))
		if password != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			return user, true
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="oncekit console", charset="UTF-8"`)
		http.Error(w, "The console needs its password.", http.StatusUnauthorized)
		return "", false
	}
}

// admit has answered the request if it returns false.
func (c *console) admit(w http.ResponseWriter, r *http.Request) (user string, ok bool) {
	watched := &watchedWriter{ResponseWriter: w}
	user, ok = c.authorize(watched, r)
	if !ok && !watched.answered {
		http.Error(w, "You may not do that in the console.", http.StatusForbidden)
	}
	return user, ok
}

type watchedWriter struct {
	http.ResponseWriter
	answered bool
}

func (w *watchedWriter) WriteHeader(status int) {
	w.answered = true
	w.ResponseWriter.WriteHeader(status)
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.answered = true
	return w.ResponseWriter.Write(p)
}
