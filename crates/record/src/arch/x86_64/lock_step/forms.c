// Runs each interpreted instruction, and each kind of native one, in every width and operand form on edge values.
#include <fenv.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

static const uint64_t values[] = {0, 1, 0x7f, 0x8000, 0x7fffffff, 0x180000080, INT64_MIN, UINT64_MAX};
enum { VALUES = sizeof values / sizeof *values };

// `cell` straddles two pages.
static _Alignas(4096) char pages[8192];
static __thread uint64_t local;

// The operands are rax, rcx and the memory at rsi, which starts as a copy of rcx.
#define RUN(text)                                                                            \
  __asm__ volatile("mov %2, %%rax; mov %3, %%rcx; mov %4, %%rsi; mov %%rcx, (%%rsi); " text \
                   : "+m"(pages), "+m"(local)                                                \
                   : "r"(a), "r"(b), "r"(cell)                                               \
                   : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r15", "xmm0", "xmm15", "cc", "memory")

#define FORMS(op, suffix, a, c)                                                                       \
  op suffix " %%" c ", %%" a "; " op suffix " (%%rsi), %%" a "; " op suffix " $-3, %%" a "; " op suffix \
            " %%" c ", (%%rsi); " op suffix " $127, (%%rsi)"
#define BINARY(op)                                                \
  RUN(FORMS(op, "b", "al", "cl")); RUN(FORMS(op, "w", "ax", "cx")); \
  RUN(FORMS(op, "l", "eax", "ecx")); RUN(FORMS(op, "q", "rax", "rcx"))
#define CONDITION(cc) "set" cc " %%dl; cmov" cc " %%ecx, %%ebx; j" cc " 1f; nop; 1: "
#define DIVIDE(op) "or $2, %%ecx; and $0x3f, %%ecx; " op

static void arithmetic(uint64_t a, uint64_t b, char *cell) {
  BINARY("mov"); BINARY("add"); BINARY("sub"); BINARY("cmp");
  BINARY("and"); BINARY("or"); BINARY("xor"); BINARY("test"); BINARY("adc");
  RUN("mov %%rax, %%rbx; cmp %%rcx, %%rax; " CONDITION("o") CONDITION("no") CONDITION("b") CONDITION("ae")
      CONDITION("e") CONDITION("ne") CONDITION("be") CONDITION("a") CONDITION("s") CONDITION("ns") CONDITION("p")
      CONDITION("np") CONDITION("l") CONDITION("ge") CONDITION("le") CONDITION("g") "jrcxz 1f; nop; 1:");
  RUN("movzbw %%cl, %%ax; movzwl (%%rsi), %%edx; movsbw (%%rsi), %%ax; movsbl %%cl, %%edx; movswq %%cx, %%rax; "
      "movslq (%%rsi), %%rdx; cmovsw (%%rsi), %%ax; setl (%%rsi)");
  RUN("lea -8(%%rax,%%rcx,4), %%rdx; lea 9(%%eax,%%ecx), %%rdx; lea (%%rax,%%rcx), %%edx; lea 1(%%rcx), %%ax");
  RUN(DIVIDE("movzbl %%al, %%eax; div %%cl")); RUN(DIVIDE("cbtw; neg %%cl; idiv %%cl"));
  RUN(DIVIDE("mov $1, %%edx; div %%cx")); RUN(DIVIDE("cwtd; idiv %%cx"));
  RUN(DIVIDE("mov $1, %%edx; div %%ecx")); RUN(DIVIDE("cltd; neg %%ecx; idiv %%ecx"));
  RUN(DIVIDE("mov $1, %%edx; div %%rcx")); RUN(DIVIDE("mov %%rcx, (%%rsi); cqto; idivq (%%rsi)"));
}

static void stack_and_strings(uint64_t a, uint64_t b, char *cell) {
  RUN("push $-2; push (%%rsi); push %%rsp; pop %%rsp; pop %%rax; pop %%rdx; push %%rbp; mov %%rsp, %%rbp; "
      "push %%rcx; leave");
  RUN("lea 1f(%%rip), %%rax; mov %%rax, (%%rsi); call *%%rax; call *(%%rsi); lea 2f(%%rip), %%rax; jmp *%%rax; "
      "1: ret; 2:");
  RUN("push %%rax; popq (%%rsi); push %%rax; push %%rcx; popq (%%rsp); pop %%rdx; push %%rcx; .byte 0x8f, 0xc3; "
      "push %%rax; push %%rcx; call 1f; jmp 2f; 1: ret $16; 2: prefetcht0 (%%rax)");
  RUN("lea 40(%%rsi), %%rdi; std; mov $3, %%ecx; rep movsq; stosb; cld; movsw");
  RUN("lea 3(%%rsi), %%rdi; and $7, %%ecx; rep movsb; movsq; mov $3, %%ecx; rep stosl; stosw");
  RUN("lea 64(%%rsi), %%rdi; mov $5, %%ecx; rep movsq; lea -3(%%rsi), %%rdi; mov $9, %%ecx; rep movsw");
  local += a;
}

static void native(uint64_t a, uint64_t b, char *cell) {
  RUN("cmp %%rax, %%rcx; shl %%cl, %%rax; sarb %%cl, (%%rsi); rcl %%eax; shrd $5, %%rcx, %%rax; incw (%%rsi); "
      "neg %%ecx; imul $77, (%%rsi), %%r15; mul %%rcx; bsf %%rcx, %%rbx; bt %%ecx, %%eax; sbb %%edi, %%edi");
  RUN("mov %%ah, %%cl; add (%%rsi), %%ch; movzbl %%ah, %%esi; xchg %%rsi, %%rdi; bswap %%rdi; sete %%bh");
  RUN("add $16, %%rsi; lock xadd %%eax, (%%rsi); lock cmpxchg %%ecx, (%%rsi); xchg %%al, (%%rsi)");
  RUN("cvtsi2sd %%rax, %%xmm0; movq (%%rsi), %%xmm15; divsd %%xmm15, %%xmm0; ucomisd %%xmm0, %%xmm15; "
      "movups %%xmm0, -5(%%rsi); pcmpeqb %%xmm0, %%xmm15; pmovmskb %%xmm15, %%r8d; cvttsd2si %%xmm0, %%rdx");
  RUN("fildq (%%rsi); fldpi; fdiv %%st(1), %%st; fucomi; fstpt (%%rsi); fnstsw %%ax; fistpl (%%rsi)");
}

int main(void) {
  // Not the rounding mode of the process that predicts this one.
  fesetround(FE_UPWARD);
  raise(SIGSTOP);
  for (int i = 0; i < VALUES * VALUES; i++) {
    uint64_t a = values[i / VALUES], b = values[i % VALUES];
    for (char *cell = pages + 4093; cell > pages; cell -= 2000) {
      arithmetic(a, b, cell);
      stack_and_strings(a, b, cell);
      native(a, b, cell);
    }
  }
  _exit(0);
}
