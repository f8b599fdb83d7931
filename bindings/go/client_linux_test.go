package stackring

import (
	"context"
	"net"
	"path/filepath"
	"syscall"
	"testing"
)

// fakeServer gives a client and the other end of its connection, for what a real server rarely does.
func fakeServer(t *testing.T) (*Client, net.Conn) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unixpacket", path)
	wantError(t, err, nil)
	defer listener.Close()
	client, err := Dial(context.Background(), path)
	wantError(t, err, nil)
	conn, err := listener.Accept()
	wantError(t, err, nil)
	t.Cleanup(func() { client.Close(); conn.Close() })
	return client, conn
}

func replyPacket(errno syscall.Errno, id uint32) []byte {
	packet := le.AppendUint32(le.AppendUint64(nil, wireReplySize-framingSize), wireReplySize<<16|typeReply)
	return append(le.AppendUint32(le.AppendUint32(packet, uint32(errno)), id), make([]byte, 12)...)
}

func TestLateReplyIsNotTakenForTheNext(t *testing.T) {
	client, server := fakeServer(t)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		server.Read(make([]byte, maxMessage))
		cancel()
	}()
	_, err := client.EnableEvent(ctx, EventSpec{})
	wantError(t, err, context.Canceled)
	server.Write(replyPacket(0, 1))
	server.Write(replyPacket(0, 2))
	if id, err := client.EnableEvent(context.Background(), EventSpec{}); id != 2 {
		t.Errorf("got %d, %v", id, err)
	}
}

func TestRefusalIsReadAfterHangUp(t *testing.T) {
	client, server := fakeServer(t)
	server.Write(replyPacket(syscall.EMFILE, 0))
	server.Close()
	wantError(t, client.Flush(context.Background()), syscall.EMFILE)
	wantError(t, client.Flush(context.Background()), syscall.ECONNRESET)
}

func TestMalformedRepliesAreErrors(t *testing.T) {
	client, server := fakeServer(t)
	for _, packet := range [][]byte{{1, 2, 3}, make([]byte, wireReplySize), replyPacket(0, 0)} {
		server.Write(packet)
		_, err := client.Attach(context.Background(), nil)
		wantError(t, err, syscall.EPROTO)
	}
}

func TestUnclearTargetsAreNotSent(t *testing.T) {
	client, server := fakeServer(t)
	server.Close()
	for _, target := range []TargetSpec{{}, {PID: -1}, {PID: 1, Cgroup: "/a"}, {Cgroup: "/a\x00/b"}} {
		_, err := client.AddTarget(context.Background(), target)
		wantError(t, err, syscall.EINVAL)
	}
}
