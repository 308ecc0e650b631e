# A program whose DWARF is legal but odd, in the ways that older releases of BOLT wrote it: forms are given in the
# entries (DW_FORM_indirect), and LEB128 numbers are padded to the size of the fields that they replaced.

# An unsigned LEB128 number below 128, in `size` bytes. With PLAIN defined it takes one.
.macro padded value, size
  .ifdef PLAIN
    .byte \value
  .else
    .byte \value | 0x80
    .fill \size - 2, 1, 0x80
    .byte 0
  .endif
.endm

  .text
  .file 1 "padded.c"
  .globl main
  .type main, @function
main:
  .loc 1 11
  mov $20000, %eax
.Lloop:
  .loc 1 12
  dec %eax
  jnz .Lloop
  .loc 1 13
  ret
.Lend:
  .size main, .Lend - main

  .section .debug_abbrev, "", @progbits
.Labbreviations:
  .byte 1, 0x11, 1      # DW_TAG_compile_unit, with children
  .byte 0x10, 0x17      #   DW_AT_stmt_list, DW_FORM_sec_offset
  .byte 0x11, 0x16      #   DW_AT_low_pc, DW_FORM_indirect
  .byte 0x55, 0x17      #   DW_AT_ranges, DW_FORM_sec_offset
  .byte 0, 0
  .byte 2, 0x34, 0      # DW_TAG_variable
  .byte 0x1c, 0x16      #   DW_AT_const_value, DW_FORM_indirect
  .byte 0, 0
  .byte 3
  padded 0x2e, 4        # DW_TAG_subprogram
  .byte 0
  .byte 0x03, 0x16      #   DW_AT_name, DW_FORM_indirect
  .byte 0x3b, 0x0f      #   DW_AT_decl_line, DW_FORM_udata
  .byte 0x11, 0x0f      #   DW_AT_low_pc, DW_FORM_udata, which only fills the place of an address
  padded 0x55, 4        #   DW_AT_ranges
  padded 0x17, 4        #   DW_FORM_sec_offset
  .byte 0, 0
  .byte 0

  .section .debug_info, "", @progbits
  .long .Lunit_end - .Lunit
.Lunit:
  .short 4
  .long .Labbreviations
  .byte 8
  .byte 1               # The unit
  .long .Llines
  padded 0x01, 4        #   DW_FORM_addr
  .quad 0
  .long .Lranges
  .byte 2               # A variable, which is only passed over
  padded 0x0d, 5        #   DW_FORM_sdata
  padded 1, 12
  padded 3, 11          # main
  padded 0x08, 4        #   DW_FORM_string
  .asciz "main"
  padded 10, 12
  padded 0, 12
  .long .Lranges
  .byte 0
.Lunit_end:

  .section .debug_ranges, "", @progbits
.Lranges:
  .quad main, .Lend, 0, 0

  .section .debug_line, "", @progbits
.Llines:

  .section .note.GNU-stack, "", @progbits
