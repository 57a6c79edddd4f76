package main

import "github.com/oncekit/oncekit/doolae"

// checkDOOLAE sends nothing, because every endpoint that is known is a write.
func checkDOOLAE(v *vendor) {
	why := v.whyNoCall()
	if v.apiKey != "" {
		why = needsWrite
		_, err := doolae.NewClient(doolae.Config{APIKey: v.apiKey, BaseURL: v.baseURL, HTTPClient: v.client})
		v.usable(err)
	}
	v.assume("a meter reading has room_id and month", "Wire.ReadingRoom, Wire.ReadingMonth", why)
	v.assume("a reply is an object with an id, bare or under data", "Wire.Object", why)
	v.assume("a failure has a code, under error or at the top level", "Wire.Failure", why)
	v.assume("resource_exists gives existing_id", "Wire.Failure", why)
	v.assumeIdleRateLimit()
}
