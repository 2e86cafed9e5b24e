package fsm

// BlobRef is a blob that some record refers to.
type BlobRef struct {
	ID BlobID `json:"id"`
	// Seq orders blobs by when they gained their first reference.
	Seq uint64 `json:"seq"`
}

type blobCount struct {
	Seq  uint64 `json:"seq"`
	Refs int    `json:"refs"`
}

var (
	blobCounts = newTable[blobCount]("blobs")
	blobOrder  = newTable[BlobRef]("blob_order")
)

const lastBlob counter = "blob"

// RefersTo reports whether any record refers to a blob.
func (v *View) RefersTo(id BlobID) bool {
	_, ok := blobCounts.get(v, strKey(id))
	return ok
}

// BlobsAfter lists up to limit of the blobs referred to whose Seq is above seq.
func (v *View) BlobsAfter(seq uint64, limit int) []BlobRef {
	return blobOrder.page(v, nil, Page{After: idKey(seq + 1), Limit: limit}).Items
}

// refer adds delta to the reference count of each blob.
func (tx *txn) refer(ids []BlobID, delta int) {
	for _, id := range ids {
		if id == "" {
			continue
		}
		count, known := blobCounts.get(&tx.View, strKey(id))
		if !known {
			count.Seq = lastBlob.next(tx)
			blobOrder.put(tx, idKey(count.Seq), BlobRef{id, count.Seq})
			tx.changed(Change{Topic: TopicBlobs})
		}
		if count.Refs += delta; count.Refs > 0 {
			blobCounts.put(tx, strKey(id), count)
		} else {
			blobCounts.delete(tx, strKey(id))
			blobOrder.delete(tx, idKey(count.Seq))
		}
	}
}
