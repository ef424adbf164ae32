// Package keyslot maps keys to Redis Cluster's hash slots.
package keyslot

import "bytes"

// Count is the number of slots in a cluster.
const Count = 16384

// crc is CRC-16/XMODEM for each value of one byte.
var crc = func() (table [256]uint16) {
	for i := range table {
		sum := uint16(i) << 8
		for range 8 {
			sum = sum<<1 ^ sum>>15*0x1021
		}
		table[i] = sum
	}
	return table
}()

// Tag returns the part of key that is hashed: its hash tag, or else all of it.
func Tag(key []byte) []byte {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if size := bytes.IndexByte(key[open+1:], '}'); size > 0 {
			return key[open+1 : open+1+size]
		}
	}
	return key
}

// Of returns key's slot.
func Of(key []byte) int {
	var sum uint16
	for _, b := range Tag(key) {
		sum = sum<<8 ^ crc[byte(sum>>8)^b]
	}
	return int(sum) % Count
}

// Stray returns the index of the first key that is not in the slot of keys[0], or 0 if all are.
func Stray(keys [][]byte) int {
	if len(keys) < 2 {
		return 0
	}
	slot := Of(keys[0])
	for i, key := range keys[1:] {
		if Of(key) != slot {
			return i + 1
		}
	}
	return 0
}
