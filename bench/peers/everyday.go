// The workloads of ../everyday_work on goroutines, where Go has the feature. With no arguments it
// lists them. With NAME SECONDS it runs one and prints the nanoseconds for each operation.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

type timing struct {
	elapsed    time.Duration
	operations int
}

// The numbers are those after the slash in a workload's name.
type workload func(rounds, threads, receivers int) timing

var line = append(bytes.Repeat([]byte("x"), 99), '\n')

func check(right bool) {
	if !right {
		panic("wrong result")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func timeThreads(threads int, body func(thread int)) time.Duration {
	var done sync.WaitGroup
	gate := make(chan struct{})
	for thread := range threads {
		done.Go(func() { <-gate; body(thread) })
	}
	begin := time.Now()
	close(gate)
	done.Wait()
	return time.Since(begin)
}

func repeat(threads, rounds int, operation func(thread, round int)) timing {
	return timing{timeThreads(threads, func(thread int) {
		for round := range rounds {
			operation(thread, round)
		}
	}), threads * rounds}
}

func repeatInPairs(pairs, rounds int, sides ...func(pair, round int)) timing {
	return timing{repeat(2*pairs, rounds, func(thread, round int) { sides[thread%2](thread/2, round) }).elapsed, pairs * rounds}
}

func inScratch(work func(folder string, rounds, threads int) timing) workload {
	return func(rounds, threads, _ int) timing {
		folder := must(os.MkdirTemp(".", "scratch-"))
		defer os.RemoveAll(folder)
		return work(folder, rounds, threads)
	}
}

// An os.File has a lock of its own, so a shared one is also Go's log.
func appendLines(shared bool) workload {
	return inScratch(func(folder string, rounds, threads int) timing {
		files := make([]*os.File, threads)
		if shared {
			files = files[:1]
		}
		for i := range files {
			files[i] = must(os.OpenFile(filepath.Join(folder, strconv.Itoa(i)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0600))
			defer files[i].Close()
		}
		result := repeat(threads, rounds, func(thread, _ int) { must(files[thread%len(files)].Write(line)) })
		check(int(must(files[0].Stat()).Size()) == len(line)*result.operations/len(files))
		return result
	})
}

func readFile(size int) workload {
	return inScratch(func(folder string, rounds, threads int) timing {
		path, buffers := filepath.Join(folder, "data"), make([]byte, size*threads)
		check(os.WriteFile(path, buffers[:size], 0600) == nil)
		return repeat(threads, rounds, func(thread, _ int) {
			file := must(os.Open(path))
			check(must(file.Read(buffers[thread*size:][:size])) == size)
			file.Close()
		})
	})
}

func createFile(folder string, rounds, threads int) timing {
	return repeat(threads, rounds, func(thread, round int) {
		path := filepath.Join(folder, strconv.Itoa(round*threads+thread))
		check(os.WriteFile(path, line, 0600) == nil && os.Remove(path) == nil)
	})
}

type ends [2]io.ReadWriteCloser

type pipeEnd struct {
	io.ReadCloser
	out *os.File
}

func (end pipeEnd) Write(data []byte) (int, error) { return end.out.Write(data) }

func pipes() ends {
	thereIn, thereOut, thereErr := os.Pipe()
	backIn, backOut, backErr := os.Pipe()
	check(thereErr == nil && backErr == nil)
	return ends{pipeEnd{backIn, thereOut}, pipeEnd{thereIn, backOut}}
}

func unixPair() (pair ends) {
	for i, descriptor := range must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)) {
		file := os.NewFile(uintptr(descriptor), "")
		pair[i] = must(net.FileConn(file))
		file.Close()
	}
	return pair
}

func tcpPair() ends {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return ends{must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())}
}

type udpEnd struct {
	*net.UDPConn
	peer *net.UDPAddr
}

func (end udpEnd) Write(data []byte) (int, error) {
	return end.WriteToUDPAddrPort(data, end.peer.AddrPort())
}

func udpPair() ends {
	loopback := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}
	near, far := must(net.ListenUDP("udp4", loopback)), must(net.ListenUDP("udp4", loopback))
	return ends{udpEnd{near, far.LocalAddr().(*net.UDPAddr)}, udpEnd{far, near.LocalAddr().(*net.UDPAddr)}}
}

// The key exchange is OpenSSL 3.0's, not Go's slower post-quantum default.
var tlsConfig = sync.OnceValue(func() *tls.Config {
	roots := x509.NewCertPool()
	check(roots.AppendCertsFromPEM(must(os.ReadFile("localhost.pem"))))
	return &tls.Config{RootCAs: roots, ServerName: "localhost", CurvePreferences: []tls.CurveID{tls.X25519},
		Certificates: []tls.Certificate{must(tls.LoadX509KeyPair("localhost.pem", "localhost.key"))}}
})

func tlsPair() ends {
	tcp := tcpPair()
	client, server := tls.Client(tcp[0].(net.Conn), tlsConfig()), tls.Server(tcp[1].(net.Conn), tlsConfig())
	var accepted sync.WaitGroup
	accepted.Go(func() { check(server.Handshake() == nil) })
	check(client.Handshake() == nil)
	accepted.Wait()
	return ends{client, server}
}

func (pair ends) close() {
	pair[0].Close()
	pair[1].Close()
}

func exchange(size int, echoed bool, connect func() ends) workload {
	return func(rounds, pairs, _ int) timing {
		all, buffers := make([]ends, pairs), make([][2][]byte, pairs)
		for i := range all {
			all[i], buffers[i] = connect(), [2][]byte{make([]byte, size), make([]byte, size)}
			defer all[i].close()
		}
		return repeatInPairs(pairs, rounds, func(pair, round int) {
			end, buffer := all[pair][0], buffers[pair][0]
			buffer[size-1] = byte(round)
			must(end.Write(buffer))
			if echoed {
				must(io.ReadFull(end, buffer))
				check(buffer[size-1] == ^byte(round))
			}
		}, func(pair, round int) {
			end, buffer := all[pair][1], buffers[pair][1]
			must(io.ReadFull(end, buffer))
			check(buffer[size-1] == byte(round))
			buffer[size-1] = ^byte(round)
			if echoed {
				must(end.Write(buffer))
			}
		})
	}
}

func connect(rounds, pairs, _ int) timing {
	listeners := make([]net.Listener, pairs)
	for i := range listeners {
		listeners[i] = must((&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", "127.0.0.1:0"))
		defer listeners[i].Close()
	}
	dialer := net.Dialer{KeepAlive: -1}
	return repeatInPairs(pairs, rounds, func(pair, _ int) {
		client, one := must(dialer.Dial("tcp", listeners[pair].Addr().String())), []byte("x")
		must(client.Write(one))
		_, err := client.Read(one)
		check(err == io.EOF)
		client.Close()
	}, func(pair, _ int) {
		server, one := must(listeners[pair].Accept()), []byte{0}
		check(must(server.Read(one)) == 1 && one[0] == 'x')
		server.Close()
	})
}

func count(rounds, threads, _ int) timing {
	var mutex sync.Mutex
	counted := 0
	result := repeat(threads, rounds, func(_, _ int) { mutex.Lock(); counted++; mutex.Unlock() })
	check(counted == result.operations)
	return result
}

func readMostly(rounds, threads, _ int) timing {
	var mutex sync.RWMutex
	var twins [2]int
	return repeat(threads, rounds, func(thread, round int) {
		if (round+thread)%20 == 0 {
			mutex.Lock()
			twins[0]++
			twins[1]++
			mutex.Unlock()
		} else {
			mutex.RLock()
			check(twins[0] == twins[1])
			mutex.RUnlock()
		}
	})
}

func channels(count, capacity int) []chan int {
	all := make([]chan int, count)
	for i := range all {
		all[i] = make(chan int, capacity)
	}
	return all
}

func takeTurns(rounds, pairs, _ int) timing {
	ping, pong := channels(pairs, 1), channels(pairs, 1)
	return repeatInPairs(pairs, rounds,
		func(pair, round int) { ping[pair] <- round; check(<-pong[pair] == round) },
		func(pair, _ int) { pong[pair] <- <-ping[pair] })
}

func deliver(channelCount, capacity int, receive func(from []chan int) int) workload {
	return func(rounds, senders, receivers int) timing {
		all := channels(channelCount, capacity)
		var total atomic.Int64
		elapsed := timeThreads(senders+receivers, func(thread int) {
			if thread < senders {
				for round := range rounds {
					all[thread%channelCount] <- round
				}
				return
			}
			sum := 0
			for range rounds * (senders / receivers) {
				sum += receive(all)
			}
			total.Add(int64(sum))
		})
		check(int(total.Load()) == senders*(rounds*(rounds-1)/2))
		return timing{elapsed, senders * rounds}
	}
}

func queue(capacity int) workload {
	return deliver(1, capacity, func(from []chan int) int { return <-from[0] })
}

func selectOfTwo(from []chan int) (item int) {
	select {
	case item = <-from[0]:
	case item = <-from[1]:
	}
	return item
}

func selectOfEight(from []chan int) (item int) {
	select {
	case item = <-from[0]:
	case item = <-from[1]:
	case item = <-from[2]:
	case item = <-from[3]:
	case item = <-from[4]:
	case item = <-from[5]:
	case item = <-from[6]:
	case item = <-from[7]:
	}
	return item
}

func async(value int) chan int {
	result := make(chan int, 1)
	go func() { result <- value }()
	return result
}

func submitBatches(rounds, submitters, _ int) timing {
	const batch = 16
	result := repeat(submitters, rounds, func(_, _ int) {
		var futures [batch]chan int
		for i := range futures {
			futures[i] = async(i)
		}
		for i, future := range futures {
			check(<-future == i)
		}
	})
	return timing{result.elapsed, result.operations * batch}
}

func startAndJoin() {
	var done sync.WaitGroup
	ran := false
	done.Go(func() { ran = true })
	done.Wait()
	check(ran)
}

func cancel() {
	scope, stop := context.WithCancel(context.Background())
	steps := make(chan error, 1)
	go func() { steps <- nil; <-scope.Done(); steps <- scope.Err() }()
	<-steps
	stop()
	check(<-steps == context.Canceled)
}

func panicFrom(depth int, unwound *int) {
	defer func() { *unwound++ }()
	if depth == 1 {
		panic("thrown")
	}
	panicFrom(depth-1, unwound)
}

func panicAndRecover() {
	unwound := 0
	defer func() { check(recover() != nil && unwound == 4) }()
	panicFrom(4, &unwound)
}

func each(operation func()) workload {
	return func(rounds, threads, _ int) timing { return repeat(threads, rounds, func(_, _ int) { operation() }) }
}

var workloads = map[string]workload{
	"append":        appendLines(false),
	"append-shared": appendLines(true),
	"log":           appendLines(true),
	"read-4KiB":     readFile(4 << 10),
	"read-1MiB":     readFile(1 << 20),
	"create":        inScratch(createFile),
	"popen":         each(func() { check(must(exec.Command("/bin/sh", "-c", "echo y").Output())[0] == 'y') }),
	"lookup":        each(func() { check(len(must(net.LookupIP("localhost"))) > 0) }),
	"echo-pipe":     exchange(64, true, pipes),
	"echo-unix":     exchange(64, true, unixPair),
	"echo-tcp":      exchange(64, true, tcpPair),
	"echo-udp":      exchange(64, true, udpPair),
	"connect":       connect,
	"bulk-pipe":     exchange(64<<10, false, pipes),
	"bulk-tcp":      exchange(64<<10, false, tcpPair),
	"tls-handshake": each(func() { tlsPair().close() }),
	"tls-echo":      exchange(64, true, tlsPair),
	"tls-bulk":      exchange(64<<10, false, tlsPair),
	"mutex":         count,
	"shared-mutex":  readMostly,
	"turns":         takeTurns,
	"queue-of-1":    queue(1),
	"queue-of-16":   queue(16),
	"queue-of-128":  queue(128),
	"queue-of-1024": queue(1024),
	"select-2":      deliver(2, 16, selectOfTwo),
	"select-8":      deliver(8, 16, selectOfEight),
	"start-join":    each(startAndJoin),
	"future":        each(func() { check(<-async(1) == 1) }),
	"executor":      submitBatches,
	"cancel":        each(cancel),
	"throw":         each(panicAndRecover),
}

func main() {
	if len(os.Args) != 3 {
		for name := range workloads {
			fmt.Println(name)
		}
		return
	}
	name, shape, _ := strings.Cut(os.Args[1], "/")
	threads, receivers := 1, 1
	fmt.Sscanf(shape, "%d:%d", &threads, &receivers)
	wanted := must(strconv.ParseFloat(os.Args[2], 64))
	for rounds := 1; ; {
		result := workloads[name](rounds, threads, receivers)
		shortfall := wanted / result.elapsed.Seconds()
		if shortfall < 1.5 && rounds > 1 {
			fmt.Println(float64(result.elapsed) / float64(result.operations))
			return
		}
		rounds = 1 + int(float64(rounds)*min(max(shortfall, 1), 8))
	}
}
