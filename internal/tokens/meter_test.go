package tokens

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

const size = 300 << 10

func generate(next func(*rand.Rand) string) string {
	random := rand.New(rand.NewPCG(1, 2))
	var b strings.Builder
	for b.Len() < size {
		b.WriteString(next(random))
	}
	return b.String()
}

// corpus returns texts of several kinds, each too long to be counted whole.
func corpus(t testing.TB) map[string]string {
	var code strings.Builder
	paths, _ := filepath.Glob("../../*/*.go")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if code.Write(data); err != nil {
			t.Fatal(err)
		}
	}
	return map[string]string{
		"code": code.String(),
		"logs": generate(func(r *rand.Rand) string {
			return fmt.Sprintf("2027-01-%02d 10:%02d:%02d.%03d INFO request=%08x status=200 ms=%d\n", r.IntN(28), r.IntN(60), r.IntN(60), r.IntN(999), r.Uint32(), r.IntN(900))
		}),
		"base64": generate(func(r *rand.Rand) string {
			return base64.StdEncoding.EncodeToString([]byte{byte(r.Int()), byte(r.Int()), byte(r.Int())})
		}),
		"random Han":     generate(func(r *rand.Rand) string { return string(rune(0x4e00 + r.IntN(20_000))) }),
		"random letters": generate(func(r *rand.Rand) string { return string("abcdefghijklmnopqrstuvwxyz    "[r.IntN(30)]) }),
		"Chinese":        strings.Repeat("测试失败了，因为数据库连接超时。", size/48),
		"one letter":     strings.Repeat("x", size),
	}
}

func TestEstimateIsCloseOnEveryKindOfText(t *testing.T) {
	for name, text := range corpus(t) {
		exact, err := o200k().Count(text)
		if ratio := float64(new(Meter).Count(text)) / float64(exact); err != nil || ratio < 0.95 || ratio > 1.05 {
			t.Errorf("%s: the estimate is %.3f of the count; %v", name, ratio, err)
		}
	}
}

func TestProfilePricesPiecesAndTheirJSON(t *testing.T) {
	text := strings.Repeat("a \"quoted\"\tline\x01\n", 400) + strings.Repeat("世界", 2000)
	p := new(Meter).Profile(text)
	quoted, _ := json.Marshal(text)
	if _, bytes := p.Between(0, len(text)); bytes != len(quoted)-2 {
		t.Errorf("%d bytes as JSON, want %d", bytes, len(quoted)-2)
	}
	for cut := 0; cut <= len(text); cut += 777 {
		before, _ := p.Between(0, cut)
		after, _ := p.Between(cut, len(text))
		if extra := before + after - p.Tokens(); extra < 0 || extra > 1 {
			t.Errorf("cut at %d, the pieces take %d and %d of %d", cut, before, after, p.Tokens())
		}
	}
}

func BenchmarkCount(b *testing.B) {
	text := strings.Repeat(corpus(b)["code"], 50)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		new(Meter).Count(text)
	}
}
