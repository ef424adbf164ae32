-- Returns what it was given. A file may use ... and end in a comment without a newline.
return {KEYS, ARGV, select('#', ...)} -- the end