// Runs each interpreted instruction, and each kind of native one, in every width and operand form on edge values.
#include <fenv.h>
#include <stdint.h>
#include <unistd.h>

static const uint64_t values[] = {0, 1, 0x8000, 0x7fffffff, 0x180000080, 0x0123456789abcdef, INT64_MIN, UINT64_MAX};
enum { VALUES = sizeof values / sizeof *values };

static _Alignas(4096) unsigned char pages[8192];
static uint64_t results[1 << 15];

// `t` runs an instruction, and keeps x0, x6, the flags and v0 where a later one cannot hide a fault in them. `m` gives it
// x6 as a base: `cell`, which straddles two pages, or else an aligned one. The other operands are x1 and x2.
__asm__(".macro t text:vararg\n \\text\n mrs x9, nzcv; stp x0, x9, [x5], #16; str x6, [x5], #16; str q0, [x5], #16\n.endm\n"
        ".macro m text:vararg\n mov x6, x3\n t \\text\n.endm\n"
        ".macro a text:vararg\n mov x6, x4\n t \\text\n.endm\n");
#define EACH(name, list, text) ".irp " #name ", " list "\n" text "\n.endr\n"
#define CONDITIONS "eq, ne, cs, cc, mi, pl, vs, vc, hi, ls, ge, lt, gt, le, al, nv"

static void run(uint64_t first, uint64_t second, void *cell, void *aligned) {
  __asm__ volatile(
      "mov x1, %0; mov x2, %1; mov x3, %2; mov x4, %3; mov x5, %4; mov x7, #3\n"
      EACH(r, "w, x",
           EACH(op, "add, adds, sub, subs",
                "t \\op \\r\\()0, \\r\\()1, #4095; t \\op \\r\\()0, \\r\\()1, #1, lsl #12\n"
                EACH(s, "lsl, lsr, asr", "t \\op \\r\\()0, \\r\\()1, \\r\\()2, \\s #9")
                EACH(e, "uxtb, uxth, uxtw, sxtb, sxth, sxtw", "t \\op \\r\\()0, \\r\\()1, w2, \\e #3"))
           EACH(op, "and, ands, orr, eor", "t \\op \\r\\()0, \\r\\()1, #0x3c; t \\op \\r\\()0, \\r\\()1, #~0x7ff0")
           EACH(op, "and, ands, bic, bics, orr, orn, eor, eon",
                EACH(s, "lsl, lsr, asr, ror", "t \\op \\r\\()0, \\r\\()1, \\r\\()2, \\s #31"))
           EACH(op, "adc, adcs, sbc, sbcs, udiv, sdiv, lsl, lsr, asr, ror, mul, mneg", "t \\op \\r\\()0, \\r\\()1, \\r\\()2")
           EACH(op, "madd, msub", "t \\op \\r\\()0, \\r\\()1, \\r\\()2, \\r\\()7")
           EACH(op, "rbit, rev16, rev, clz, cls, neg, mvn", "t \\op \\r\\()0, \\r\\()1")
           EACH(op, "movn, movz, movk", "t \\op \\r\\()0, #0x8765, lsl #16")
           EACH(op, "sbfm, bfm, ubfm", EACH(by, "0, 7, 31", EACH(top, "0, 7, 15, 31", "t \\op \\r\\()0, \\r\\()1, #\\by, #\\top")))
           "t extr \\r\\()0, \\r\\()1, \\r\\()2, #0; t extr \\r\\()0, \\r\\()1, \\r\\()2, #17\n"
           EACH(c, CONDITIONS,
                "cmp \\r\\()1, \\r\\()2; b.\\c 1f; nop; 1:\n"
                EACH(op, "csel, csinc, csinv, csneg", "t \\op \\r\\()0, \\r\\()1, \\r\\()2, \\c")
                "t ccmp \\r\\()1, \\r\\()2, #5, \\c; t ccmn \\r\\()2, #31, #10, \\c")
           EACH(op, "cbz, cbnz", "\\op \\r\\()1, 1f; nop; 1:")
           EACH(op, "scvtf, ucvtf", "t \\op d0, \\r\\()1; t \\op s1, \\r\\()2, #3")
           EACH(op, "fcvtzs, fcvtpu, fcvtas, fcvtms", "t \\op \\r\\()0, d0")
           "t fcvtzu \\r\\()0, s1, #5")
      EACH(op, "sbfm, bfm, ubfm", EACH(by, "0, 32, 63", EACH(top, "0, 40, 63", "t \\op x0, x1, #\\by, #\\top")))
      EACH(pattern, "0x5555555555555555, 0x9999999999999999, 0xe3e3e3e3e3e3e3e3, 0xf00ff00ff00ff00f, 0xfff00000fff00",
           "t eor x0, x1, #\\pattern")
      EACH(op, "smaddl, smsubl, umaddl, umsubl", "t \\op x0, w1, w2, x7")
      EACH(op, "crc32b, crc32h, crc32w, crc32cb, crc32ch, crc32cw", "t \\op w0, w1, w2")
      "t smulh x0, x1, x2; t umulh x0, x1, x2; t crc32x w0, w1, x2; t crc32cx w0, w1, x2; t rev32 x0, x1\n"
      "t movk x0, #0xffff, lsl #48; t add x0, x1, x2, sxtx #4; t adr x0, .-77; t adrp x0, %5\n"
      "mov x8, sp; t and sp, x8, #~63; t add x0, sp, w7, uxtb; t cmp sp, #1; t mov sp, x8\n"
      EACH(bit, "0, 31, 32, 63", "tbz x1, #\\bit, 1f; nop; 1: tbnz x2, #\\bit, 1f; nop; 1:")
      "adr x8, 2f; blr x8; bl 2f; adr x8, 3f; br x8; 2: ret; 3:\n"

      EACH(form, "\"str x1\", \"strb w2\", \"strh w1\", \"str w2\", \"str b0\", \"str h0\", \"str s0\", \"str d0\", \"str q0\", "
                 "\"ldr x0\", \"ldrb w0\", \"ldrh w0\", \"ldr w0\", \"ldrsb w0\", \"ldrsb x0\", \"ldrsh w0\", \"ldrsh x0\", "
                 "\"ldrsw x0\", \"ldr b0\", \"ldr h0\", \"ldr s0\", \"ldr d0\", \"ldr q0\"",
           "m \\form, [x6]; m \\form, [x6, #48]; m \\form, [x6, #-3]; m \\form, [x6, #5]!; m \\form, [x6], #-256\n"
           "m \\form, [x6, x7]; mov w8, #-2; m \\form, [x6, w8, sxtw]")
      "m ldr x0, [x6, w7, uxtw #3]; m ldr q0, [x6, x7, lsl #4]; m prfm pldl1keep, [x1]; m ldtr x0, [x6, #1]\n"
      "orr x6, x3, #1 << 60; t ldr x0, [x6], #8\n"
      EACH(form, "\"stp x1, x2\", \"stp w2, w1\", \"stp s0, s1\", \"stp d1, d0\", \"stp q0, q1\", \"ldp x0, x8\", \"ldp w8, w0\", "
                 "\"ldpsw x8, x0\", \"ldp s1, s0\", \"ldp d0, d1\", \"ldp q1, q0\"",
           "m \\form, [x6]; m \\form, [x6, #-32]!; m \\form, [x6], #64")
      "m stnp x1, x2, [x6, #8]; m ldnp q0, q1, [x6]\n"
      EACH(form, "\"ldr w0\", \"ldr x0\", \"ldrsw x0\", \"ldr s0\", \"ldr d0\", \"ldr q0\", \"prfm pldl1keep\"", "t \\form, .-8")

      EACH(op, "ldadd, ldclr, ldeor, ldset, ldsmax, ldsmin, ldumax, ldumin, swp",
           EACH(size, "b, h, \"\"", "str x2, [x4]; a \\op\\size w1, w0, [x6]; t ldr x0, [x4]"))
      EACH(size, "b, h, \"\"",
           "a stlr\\size w1, [x6]; a ldar\\size w0, [x6]; a ldapr\\size w0, [x6]; a stlur\\size w2, [x6, #8]\n"
           "a ldapur\\size w0, [x6, #8]; mov x0, x2; a casal\\size w0, w7, [x6]; t ldr x0, [x4]\n"
           "ldxr\\size w8, [x4]; a stxr\\size w0, w2, [x6]; a stlxr\\size w0, w1, [x6]")
      EACH(op, "ldaddal, ldsmax, ldumin, swpl", "str x2, [x4]; a \\op x1, x0, [x6]; t ldr x0, [x4]")
      EACH(r, "w, x",
           "stp \\r\\()1, \\r\\()2, [x4]; mov x10, x2; mov x11, x1; a casp \\r\\()10, \\r\\()11, \\r\\()6, \\r\\()7, [x4]\n"
           "t add x0, x10, x11; ldaxp \\r\\()10, \\r\\()11, [x4]; a stxp w0, \\r\\()11, \\r\\()10, [x6]; t sub x0, x10, x11")
      "ldxr x8, [x4]; clrex; a stxr w0, x1, [x6]; dmb ish; isb\n"

      "t dup v0.2d, x1; t ins v0.h[3], w2; t smov x0, v0.b[7]; t umov w0, v0.s[1]; t fmov v1.d[1], x2; t fmov d31, x2\n"
      "t fmov x0, v1.d[1]; t fmov w0, s31; t fjcvtzs w0, d31; t dup v2.8h, v0.h[3]; t fdiv d0, d0, d31; t fcmp d0, d31\n"
      "t fcsel d0, d0, d31, gt; t fmla v0.4s, v1.4s, v2.s[1]; t sqadd v0.16b, v0.16b, v1.16b; t fadd h0, h0, h1\n"
      "t mrs x0, fpsr; msr fpsr, xzr; t mrs x0, fpcr; t mrs x0, tpidr_el0; t msr nzcv, x1\n"
      EACH(op, "st, ld",
           EACH(e, "8b, 16b, 4h, 8h, 2s, 4s, 2d",
                "m \\op\\()1 {v0.\\e}, [x6]; m \\op\\()1 {v31.\\e, v0.\\e}, [x6], x7; m \\op\\()1 {v0.\\e-v2.\\e}, [x6]\n"
                "m \\op\\()1 {v0.\\e-v3.\\e}, [x6]; m \\op\\()2 {v31.\\e, v0.\\e}, [x6]; m \\op\\()3 {v0.\\e-v2.\\e}, [x6]\n"
                "m \\op\\()4 {v0.\\e-v3.\\e}, [x6], x7")
           "m \\op\\()3 {v0.4h-v2.4h}, [x6], #24; m \\op\\()1 {v0.b}[15], [x6], #1; m \\op\\()2 {v0.h, v1.h}[5], [x6], #4\n"
           "m \\op\\()3 {v0.s-v2.s}[3], [x6]; m \\op\\()4 {v0.d-v3.d}[1], [x6], #32; m \\op\\()1 {v0.s}[1], [x6]")
      EACH(e, "8b, 8h, 2s, 1d, 2d", "m ld1r {v0.\\e}, [x6]; m ld2r {v31.\\e, v0.\\e}, [x6], x7; m ld4r {v0.\\e-v3.\\e}, [x6]")
      "dc zva, x4\n"
      :
      : "r"(first), "r"(second), "r"(cell), "r"(aligned), "r"(results), "S"(pages)
      : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x30", "v0", "v1", "v2", "v3", "v31",
        "cc", "memory");
}

int main(void) {
  // Not the rounding mode of the process that predicts this one.
  fesetround(FE_UPWARD);
  for (unsigned i = 0; i < sizeof pages; i++) pages[i] = i * 37 + i / 256;
  for (int i = 0; i < VALUES * VALUES; i++) run(values[i / VALUES], values[i % VALUES], pages + 4093, pages + 512);
  _exit(0);
}
