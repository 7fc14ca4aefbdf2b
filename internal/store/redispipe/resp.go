package redispipe

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
)

// These bounds are far above any reply of a script of Sluice's. They keep a peer
// that is not Redis from making this process allocate without end.
const (
	maxStringLength = 64 << 20
	maxArrayLength  = 1 << 20
	maxDepth        = 4
)

var errInvalidReply = errors.New("invalid reply from Redis")

// ServerError is an error reply.
type ServerError string

func (e ServerError) Error() string { return string(e) }

// RedisError makes this a redis.Error of go-redis, so one test serves both kinds.
func (ServerError) RedisError() {}

// AppendCommand begins a command of so many arguments, its name included.
func AppendCommand(b []byte, arguments int) []byte {
	return appendLength(b, '*', arguments)
}

// AppendArgument adds one argument to a command.
func AppendArgument[T string | []byte](b []byte, argument T) []byte {
	b = appendLength(b, '$', len(argument))
	b = append(b, argument...)
	return append(b, "\r\n"...)
}

func appendLength(b []byte, kind byte, length int) []byte {
	b = append(b, kind)
	b = strconv.AppendInt(b, int64(length), 10)
	return append(b, "\r\n"...)
}

// readReply returns a string, an int64, a []any, a ServerError or nil.
func readReply(r *bufio.Reader) (any, error) {
	return readElement(r, 0)
}

func readElement(r *bufio.Reader, depth int) (any, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	kind := line[0]
	text := bytes.TrimSuffix(line[1:], []byte("\r\n"))
	switch kind {
	case '+':
		return string(text), nil
	case '-':
		return ServerError(text), nil
	}
	number, err := strconv.ParseInt(string(text), 10, 64)
	switch {
	case err != nil:
		return nil, errInvalidReply
	case kind == ':':
		return number, nil
	case number < 0:
		return nil, nil
	case kind == '$' && number <= maxStringLength:
		return readString(r, int(number))
	case kind == '*' && number <= maxArrayLength && depth < maxDepth:
		return readArray(r, int(number), depth+1)
	}
	return nil, errInvalidReply
}

func readString(r *bufio.Reader, length int) (any, error) {
	withEnding := length + len("\r\n")
	if withEnding > r.Size() {
		text := make([]byte, withEnding)
		_, err := io.ReadFull(r, text)
		return string(text[:length]), err
	}
	buffered, err := r.Peek(withEnding)
	if err != nil {
		return nil, err
	}
	text := string(buffered[:length])
	_, err = r.Discard(withEnding)
	return text, err
}

func readArray(r *bufio.Reader, length, depth int) (any, error) {
	elements := make([]any, length)
	for i := range elements {
		var err error
		elements[i], err = readElement(r, depth)
		if err != nil {
			return nil, err
		}
	}
	return elements, nil
}
