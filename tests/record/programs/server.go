// An HTTP server and its clients on the loopback. It prints a digest of all the replies.
package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sort"
)

func reply(writer http.ResponseWriter, request *http.Request) {
	lines := make([]string, 1000)
	for i := range lines {
		lines[i] = fmt.Sprint(i*7919%1000, request.URL.Path)
	}
	sort.Strings(lines)
	fmt.Fprintln(writer, lines)
}

func main() {
	const clients, requests = 8, 300
	server := httptest.NewServer(http.HandlerFunc(reply))
	var digests [clients]chan []byte
	for client := range digests {
		digests[client] = make(chan []byte)
		go func(client int) {
			digest := sha256.New()
			for request := 0; request < requests; request++ {
				response, err := http.Get(fmt.Sprint(server.URL, "/", client, "/", request))
				if err != nil {
					panic(err)
				}
				io.Copy(digest, response.Body)
				response.Body.Close()
			}
			digests[client] <- digest.Sum(nil)
		}(client)
	}
	for _, digest := range digests {
		fmt.Printf("%x\n", <-digest)
	}
}
