package store

import (
	"context"
	"strconv"
	"strings"
)

// refSequence is the SQL for the sequence in a ref.
const refSequence = `CAST(substr(ref, 2) AS bigint)`

// SequenceRef returns the Ref of the event with this sequence.
func SequenceRef(sequence int64) string {
	digits := strconv.FormatInt(sequence, 10)
	return SequenceRefs + "0000000000000000000"[len(digits):] + digits
}

// Sequences returns up to limit stored sequences above after, in order.
func (s *Store) Sequences(ctx context.Context, account, after int64, limit int) ([]int64, error) {
	return collect(ctx, s, only[int64], `SELECT `+refSequence+` FROM oncekit_seen WHERE account = $1 AND ref > $2 ORDER BY ref LIMIT $3`,
		account, SequenceRef(after), limit)
}

// Sweep forgets the ids of events that finished before cutoff, sequences among
// them only if asked. It goes in short steps, so that it holds up no writer.
// It returns the highest sequence that was ever forgotten.
func (s *Store) Sweep(ctx context.Context, account Account, sequences bool, cutoff, now int64) (forgotten int64, err error) {
	const step = 2000
	end, forgotten := SequenceRefs, account.Forgotten
	if sequences {
		end = TaskRefs
	}
	for from, to := "", ""; to != end; from = to {
		next, err := collect(ctx, s, only[string], `SELECT ref FROM oncekit_seen WHERE account = $1 AND ref >= $2 AND ref < $3
			ORDER BY ref LIMIT 1 OFFSET $4`, account.ID, from, end, step)
		if err != nil {
			return forgotten, err
		}
		to = append(next, end)[0]
		err = s.write(ctx, func(tx *Tx) error {
			refs, err := scanAll(tx.session, only[string], `DELETE FROM oncekit_seen WHERE account = $1 AND ref >= $2 AND ref < $3 AND at < $4
				AND ref NOT IN (SELECT ref FROM oncekit_queue WHERE account = $1 AND ref >= $2 AND ref < $3) RETURNING ref`,
				account.ID, from, to, cutoff-seenSlack)
			if err != nil {
				return err
			}
			for _, ref := range refs {
				if digits, ok := strings.CutPrefix(ref, SequenceRefs); ok {
					sequence, _ := strconv.ParseInt(digits, 10, 64)
					forgotten = max(forgotten, sequence)
				}
			}
			if to == end {
				account.Swept = now
			}
			_, err = tx.exec(`UPDATE oncekit_accounts SET forgotten = $1, swept = $2 WHERE id = $3`, forgotten, account.Swept, account.ID)
			return err
		})
		if err != nil {
			return forgotten, err
		}
	}
	return forgotten, nil
}
