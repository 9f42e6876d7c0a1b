//! Asks Linux for huge pages behind large buffers, as NumPy does.
//!
//! A large call fills buffers of many megabytes, and the first touch of each small page costs more than filling it.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

#[global_allocator]
static ALLOCATOR: Advising = Advising;

struct Advising;

// SAFETY: each method passes its arguments to `System` and its result back, unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Advising {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(always)]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        // From the start of its page, so that the mapping stays in one piece, and can grow without a copy.
        let before = block.addr() % PAGE;
        // SAFETY: this advice changes neither what memory holds nor who may use it. It may fail, and is then ignored.
        #[allow(unsafe_code)]
        unsafe {
            libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE)
        };
    }
    block
}
