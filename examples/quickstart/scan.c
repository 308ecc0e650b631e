// Checks and sums a table of numbers in text, many times over. Its source does not tell the compiler which of the
// reader's many cases are common, so a profile pays: see the README.
// Build it with -fdebug-info-for-profiling, without which a test and its outcome on one line share a count.
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 2000, PASSES = 15000 };

typedef struct {
  const char *at;
  long line, column, tabs, escapes, wide, errors;
} Reader;

static int skip_to(Reader *reader, char end) {
  while (*reader->at && *reader->at != end) reader->at++, reader->column++;
  return ' ';
}

static int escaped(Reader *reader) {
  int value = 0;
  reader->escapes++;
  for (int i = 0; i < 3 && *reader->at >= '0' && *reader->at <= '7'; i++) value = value * 8 + *reader->at++ - '0';
  return value ? value : ' ';
}

static int multibyte(Reader *reader, int first) {
  int length = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1, value = first & 0x3f >> length;
  reader->wide++;
  while (length-- && (*reader->at & 0xc0) == 0x80) value = value << 6 | (*reader->at++ & 0x3f);
  return value;
}

// The next character, after comments, escapes and UTF-8.
static int next(Reader *reader) {
  int c = (unsigned char)*reader->at++;
  reader->column++;
  if (c >= 0x80) return multibyte(reader, c);
  if (c == '\\') return escaped(reader);
  if (c == '#') return skip_to(reader, '\n');
  if (c == '\t') return reader->tabs++, reader->column = (reader->column + 7) & ~7, ' ';
  if (c == '\n') reader->line++, reader->column = 0;
  return c;
}

static long sum_table(Reader *reader) {
  long sum = 0;
  for (int c = next(reader); c; c = next(reader)) {
    long value = 0, sign = 1;
    if (c == '-') sign = -1, c = next(reader);
    for (; c >= '0' && c <= '9'; c = next(reader)) value = value * 10 + c - '0';
    if (c != ',' && c != ' ' && c != '\n') reader->errors++;
    sum += sign * value;
  }
  return sum;
}

int main(void) {
  char *text = malloc(ROWS * 32), *end = text;
  for (int row = 0; row < ROWS; row++) end += sprintf(end, "%06d,-%04d,%08d\n", row, row * 7 % 9973, row * 7919);
  long total = 0;
  for (int pass = 0; pass < PASSES; pass++) {
    Reader reader = {.at = text};
    total += sum_table(&reader) + reader.line + reader.tabs + reader.escapes + reader.wide + reader.errors;
  }
  printf("%ld\n", total);
}
