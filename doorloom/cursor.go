package doorloom

import (
	"cmp"
	"slices"
)

// Cursor tracks which of an integration's sequences have been stored. The zero
// Cursor has seen nothing. Store it anywhere, as JSON for example.
type Cursor struct {
	// Position is the sequence up to which nothing is missing. List from here.
	Position int64 `json:"position"`
	// Highest is the highest sequence seen. Above Position, there is a gap.
	Highest int64 `json:"highest"`
	// Ahead holds the first and last sequence of each run seen beyond a gap.
	Ahead [][2]int64 `json:"ahead,omitempty"`
}

// Observe notes that the event with this sequence is stored.
func (c *Cursor) Observe(sequence int64) {
	c.Highest = max(c.Highest, sequence)
	if sequence <= c.Position {
		return
	}
	// The first run that sequence touches or precedes.
	i, _ := slices.BinarySearchFunc(c.Ahead, sequence-1, func(run [2]int64, n int64) int { return cmp.Compare(run[1], n) })
	if i == len(c.Ahead) || c.Ahead[i][0]-1 > sequence {
		c.Ahead = slices.Insert(c.Ahead, i, [2]int64{sequence, sequence})
	}
	c.Ahead[i] = [2]int64{min(c.Ahead[i][0], sequence), max(c.Ahead[i][1], sequence)}
	if i+1 < len(c.Ahead) && c.Ahead[i+1][0]-1 == c.Ahead[i][1] {
		c.Ahead[i][1] = c.Ahead[i+1][1]
		c.Ahead = slices.Delete(c.Ahead, i+1, i+2)
	}
	c.Pass(c.Position)
}

// Pass moves the cursor over every sequence up to through, which a listing from
// Position has reached. It returns how many of them were never observed: those
// events were superseded, or Doorloom no longer has them.
func (c *Cursor) Pass(through int64) (missed int64) {
	missed = max(through-c.Position, 0)
	c.Position = max(c.Position, through)
	for len(c.Ahead) > 0 && c.Ahead[0][0]-1 <= c.Position {
		run := c.Ahead[0]
		missed -= max(min(run[1], through)-run[0]+1, 0)
		c.Position, c.Ahead = max(c.Position, run[1]), c.Ahead[1:]
	}
	if len(c.Ahead) == 0 {
		c.Ahead = nil
	}
	c.Highest = max(c.Highest, c.Position)
	return missed
}
