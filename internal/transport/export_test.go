package transport

// SharedTransport is the default, which a test clones to give it another network.
var SharedTransport = sharedTransport
