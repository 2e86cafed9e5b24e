package config

import (
	"errors"
	"fmt"
	"index/suffixarray"
	"math/big"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/moby/patternmatcher"
)

// pattern is an item of when_modified, or of a flag with the same syntax. Once
// joined to a project's directory, it matches what patternmatcher's
// MatchesOrParentMatches would. It is split into a base and a tail, so that it
// is tried only on the files below its base, and so that all projects share a
// few compiled tails.
type pattern struct {
	exclude bool
	// base is the leading segments that have no wildcard. It may start with "..".
	base string
	// tail is nil if the base is all there is.
	tail *tail
}

// tail is the rest of a pattern, starting at its first segment with a wildcard.
type tail struct {
	// withBase is the tail with placeholderBase in front. Files are matched
	// with the same prefix.
	withBase *patternmatcher.PatternMatcher
	// atRoot is set for patterns such as "**x", which match more when no base
	// comes before them.
	atRoot *patternmatcher.PatternMatcher
	// literal is text that every match contains.
	literal string
}

const placeholderBase = "x/"

// tails caches compiled tails by their text.
type tails map[string]*tail

func compilePatterns(texts []string) ([]pattern, error) {
	var patterns []pattern
	cache := tails{}
	for _, text := range texts {
		p, err := cache.compile(text)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, p)
	}
	return patterns, nil
}

func (cache tails) compile(text string) (pattern, error) {
	clean, exclude := strings.CutPrefix(strings.TrimSpace(text), "!")
	clean = cleanDir(clean)
	wildcard := strings.IndexAny(clean, `*?[]\`)
	if wildcard < 0 {
		return pattern{exclude: exclude, base: clean}, nil
	}
	cut := strings.LastIndexByte(clean[:wildcard], '/') + 1
	rest := clean[cut:]
	if cache[rest] == nil {
		t, err := compileTail(rest)
		if err != nil {
			return pattern{}, fmt.Errorf("%s is not a file pattern: %w", quote(text), err)
		}
		cache[rest] = t
	}
	return pattern{exclude, clean[:cut], cache[rest]}, nil
}

func compileTail(text string) (*tail, error) {
	if len(text) > maxPattern {
		return nil, errLongPattern
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return nil, errors.New("it holds a control character")
	}
	var t tail
	plain := text
	if special := strings.IndexAny(text, `[\`); special >= 0 {
		plain = text[:special]
	}
	for run := range strings.FieldsFuncSeq(plain, func(r rune) bool { return strings.ContainsRune("*?/^", r) || unicode.IsSpace(r) }) {
		if len(run) > len(t.literal) {
			t.literal = run
		}
	}
	var err error
	t.withBase, err = newMatcher(placeholderBase + text)
	if err == nil && strings.HasPrefix(text, "**") && !strings.HasPrefix(text, "**/") {
		t.atRoot, err = newMatcher(text)
	}
	if err != nil {
		return nil, errors.New("a bracket is unpaired or empty, or a backslash escapes nothing")
	}
	return &t, nil
}

// newMatcher also does the compiling that the library leaves to the first
// match. After that a matcher cannot fail, and is safe for concurrent use.
func newMatcher(text string) (*patternmatcher.PatternMatcher, error) {
	m, err := patternmatcher.New([]string{text})
	if err == nil {
		_, err = m.MatchesOrParentMatches("x")
	}
	return m, err
}

// fileSet matches patterns against a list of files. Subsets are bit sets.
type fileSet struct {
	files []string // sorted
	// index covers the concatenated file names, and ends has the offset at
	// which each name ends. Both are built when first needed.
	index *suffixarray.Index
	ends  []int
	// hits remembers the files of each pattern, with its base joined to its
	// directory, since many projects watch the same modules.
	hits map[pattern]*big.Int
}

func newFileSet(files []string) *fileSet {
	return &fileSet{files: slices.Compact(slices.Sorted(slices.Values(files))), hits: map[pattern]*big.Int{}}
}

// first returns the first file that the patterns of a project in dir include.
func (s *fileSet) first(dir string, patterns []pattern) (string, bool) {
	included := s.included(dir, patterns)
	if included.Sign() == 0 {
		return "", false
	}
	return s.files[included.TrailingZeroBits()], true
}

// all returns the files that patterns include, from the root.
func (s *fileSet) all(patterns []pattern) []string { return s.below(".", patterns) }

// below returns the files that the patterns of a project in dir include.
func (s *fileSet) below(dir string, patterns []pattern) (files []string) {
	included := s.included(dir, patterns)
	for i := int(included.TrailingZeroBits()); i < included.BitLen(); i++ {
		if included.Bit(i) == 1 {
			files = append(files, s.files[i])
		}
	}
	return files
}

func (s *fileSet) included(dir string, patterns []pattern) *big.Int {
	included := new(big.Int)
	for _, p := range patterns {
		if hits := s.hit(path.Join(dir, p.base), p.tail); p.exclude {
			included.AndNot(included, hits)
		} else {
			included.Or(included, hits)
		}
	}
	return included
}

func (s *fileSet) hit(base string, t *tail) *big.Int {
	key := pattern{base: base, tail: t}
	if hits, ok := s.hits[key]; ok {
		return hits
	}
	hits := new(big.Int)
	prefix := base + "/"
	if base == "." && t != nil {
		prefix = ""
	}
	from, to := withPrefix(s.files, prefix)
	for _, i := range s.candidates(t, from, to) {
		if t == nil || t.matches(s.files[i][len(prefix):], prefix == "") {
			hits.SetBit(hits, i, 1)
		}
	}
	if i, found := slices.BinarySearch(s.files, base); found && t == nil {
		hits.SetBit(hits, i, 1)
	}
	if from < to {
		s.hits[key] = hits
	}
	return hits
}

// candidates lists the files in [from, to) that t could match. Without the
// index, thousands of patterns such as "../**/only-mine.tfvars" would each try
// every file.
func (s *fileSet) candidates(t *tail, from, to int) (files []int) {
	const few = 16
	if t != nil && t.literal != "" && to-from > few && len(s.hits) > few {
		if s.index == nil {
			var joined []byte
			for _, file := range s.files {
				joined = append(joined, file...)
				s.ends = append(s.ends, len(joined))
			}
			s.index = suffixarray.New(joined)
		}
		if offsets := s.index.Lookup([]byte(t.literal), to-from); len(offsets) < to-from {
			for _, offset := range offsets {
				if i, _ := slices.BinarySearch(s.ends, offset+1); from <= i && i < to {
					files = append(files, i)
				}
			}
			return files
		}
	}
	for i := from; i < to; i++ {
		files = append(files, i)
	}
	return files
}

func (t *tail) matches(file string, atRoot bool) (matched bool) {
	switch {
	case !strings.Contains(file, t.literal):
	case atRoot && t.atRoot != nil:
		matched, _ = t.atRoot.MatchesOrParentMatches(file)
	default:
		matched, _ = t.withBase.MatchesOrParentMatches(placeholderBase + file)
	}
	return matched
}
