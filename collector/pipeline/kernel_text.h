/* Where kernels are linked, which is where _text and _stext lie without KASLR. */
#pragma once

#include <stdint.h>

#define X86_64_KERNEL_TEXT UINT64_C(0xffffffff81000000)
/* KASLR moves it by a multiple of this. Old kernels have _stext a little after _text. */
#define X86_64_KERNEL_ALIGNMENT UINT64_C(0x200000)
#define AARCH64_KERNEL_TEXT UINT64_C(0xffff800080000000)
#define AARCH64_KERNEL_STEXT UINT64_C(0xffff800080010000)
