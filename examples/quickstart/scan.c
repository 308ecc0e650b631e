// Checks and sums a table of numbers in text, many times over: see the README.
//
// Like many real programs, it calls through pointers that it sets when it starts. Its source does not tell the compiler
// where those calls will go, nor which of the reader's cases are common. A profile tells it both.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 2000, PASSES = 4000 };

typedef struct Reader {
  const unsigned char *at;
  int (*decode)(struct Reader *);
  int (*digit_value)(int);
  long base, lines, errors;
} Reader;

static int decode_latin1(Reader *reader) { return *reader->at++; }

static int decode_utf8(Reader *reader) {
  int first = *reader->at++;
  if (first < 0x80) return first;
  int length = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1, value = first & 0x3f >> length;
  while (length-- && (*reader->at & 0xc0) == 0x80) value = value << 6 | (*reader->at++ & 0x3f);
  return value;
}

static int decimal_digit(int c) { return c >= '0' && c <= '9' ? c - '0' : -1; }

static int hexadecimal_digit(int c) { return c >= 'a' && c <= 'f' ? c - 'a' + 10 : decimal_digit(c); }

// The next character that is not in a comment.
static int next(Reader *reader) {
  int c = reader->decode(reader);
  if (c == '#')
    while (c && c != '\n') c = reader->decode(reader);
  return c;
}

long sum_table(Reader *reader) {
  long sum = 0, value = 0;
  for (int c = next(reader); c; c = next(reader)) {
    int digit = reader->digit_value(c);
    if (digit >= 0) {
      value = value * reader->base + digit;
      continue;
    }
    if (c == '\n') reader->lines++;
    else if (c != ',') reader->errors++;
    sum += value;
    value = 0;
  }
  return sum;
}

static int has_option(char **arguments, const char *option) {
  while (*++arguments)
    if (!strcmp(*arguments, option)) return 1;
  return 0;
}

int main(int count, char **arguments) {
  (void)count;
  char *text = malloc(ROWS * 32), *end = text;
  for (int row = 0; row < ROWS; row++) end += sprintf(end, "%06d,%04d,%08d\n", row, row * 7 % 9973, row * 7919);
  int is_hexadecimal = has_option(arguments, "--hex");
  Reader start = {
      .at = (const unsigned char *)text,
      .decode = has_option(arguments, "--latin1") ? decode_latin1 : decode_utf8,
      .digit_value = is_hexadecimal ? hexadecimal_digit : decimal_digit,
      .base = is_hexadecimal ? 16 : 10,
  };
  long total = 0;
  for (int pass = 0; pass < PASSES; pass++) {
    Reader reader = start;
    total += sum_table(&reader) + reader.lines + reader.errors;
  }
  printf("%ld\n", total);
}
