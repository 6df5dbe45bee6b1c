//! A heap that can be put back as it was with one copy, because its allocator's state is inside it.

use dlmalloc::Dlmalloc;
use std::cell::Cell;
use std::ptr::{self, NonNull};

const PAGE: usize = 4096;
/// Each block starts with its size, which QuickJS asks for to pace its collector.
const PREFIX: usize = 16;
/// Pages beyond this go back to the system after a request. A multiple of any page size.
const KEPT: usize = 64 << 20;

/// A handle to a mapping that lasts as long as the process. The mapping starts with its allocator.
#[derive(Clone, Copy)]
pub struct Arena {
    heap: NonNull<Dlmalloc<Pages>>,
    when_full: fn() -> !,
}

/// Hands the mapping to the allocator from the bottom up, so that what is in use stays compact.
struct Pages {
    base: *mut u8,
    capacity: usize,
    used: Cell<usize>,
}

pub struct Image(pub Box<[u8]>);

impl Arena {
    /// QuickJS does not recover well from a failed allocation, so it never sees one: `when_full` runs instead.
    pub fn new(capacity: usize, when_full: fn() -> !) -> std::io::Result<Self> {
        let used = size_of::<Dlmalloc<Pages>>().next_multiple_of(PAGE);
        let capacity = capacity.max(used);
        let mapping = Box::leak(Box::new(memmap2::MmapOptions::new().len(capacity).no_reserve_swap().map_anon()?));
        let base = NonNull::from(&mut mapping[..]).cast::<u8>();
        let mut allocator = Dlmalloc::new_with_allocator(Pages { base: base.as_ptr(), capacity, used: used.into() });
        allocator.set_granularity(PAGE);
        // SAFETY: the mapping is page-aligned, and its first `used` bytes are set aside for this.
        unsafe { base.cast().write(allocator) };
        Ok(Self { heap: base.cast(), when_full })
    }

    pub fn used(&self) -> usize {
        // SAFETY: `new` put the allocator there, and no call to it is in progress.
        unsafe { self.heap.as_ref() }.allocator().used.get()
    }

    pub fn image(&self) -> Image {
        // SAFETY: that much of the mapping is in use.
        Image(unsafe { std::slice::from_raw_parts(self.heap.as_ptr().cast(), self.used()) }.into())
    }

    /// # Safety
    /// The image must be of this arena. Nothing outside may still point at what was allocated since it was taken.
    pub unsafe fn restore(&self, image: &Image) {
        let used = self.used();
        let base = self.heap.as_ptr().cast::<u8>();
        // SAFETY: both ranges lie within the mapping, and the caller gives up their contents.
        unsafe {
            let kept = KEPT.max(image.0.len().next_multiple_of(KEPT));
            if used > kept {
                libc::madvise(base.add(kept).cast(), used - kept, libc::MADV_DONTNEED);
            }
            ptr::copy_nonoverlapping(image.0.as_ptr(), base, image.0.len());
        }
    }

    /// # Safety
    /// `block` must be null, or the start of a live block of this arena.
    unsafe fn resize(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: only one thread uses the allocator, and a block that is not null has room for the prefix.
        unsafe {
            let block = self.heap.as_mut().c_realloc(block, size.saturating_add(PREFIX));
            if block.is_null() {
                (self.when_full)();
            }
            block.cast::<usize>().write(size);
            block.add(PREFIX)
        }
    }
}

// SAFETY: blocks are 16-byte aligned, at least as large as asked for, and preceded by their size.
unsafe impl rquickjs::allocator::Allocator for Arena {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        // SAFETY: null asks for a new block.
        unsafe { self.resize(ptr::null_mut(), size) }
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        let size = count.saturating_mul(size);
        let data = self.alloc(size);
        // SAFETY: the block is that large.
        unsafe { data.write_bytes(0, size) };
        data
    }

    unsafe fn dealloc(&mut self, data: *mut u8) {
        // SAFETY: the caller got `data` from `resize`.
        unsafe { self.heap.as_mut().c_free(data.sub(PREFIX)) }
    }

    unsafe fn realloc(&mut self, data: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller got `data` from `resize`, unless it is null.
        unsafe { self.resize(if data.is_null() { data } else { data.sub(PREFIX) }, size) }
    }

    unsafe fn usable_size(data: *mut u8) -> usize {
        // SAFETY: the caller got `data` from `resize`.
        unsafe { data.sub(PREFIX).cast::<usize>().read() }
    }
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Pages {}

// SAFETY: each part of the mapping is handed out once, and none is taken back.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let start = self.used.get();
        if size > self.capacity - start {
            return (ptr::null_mut(), 0, 0);
        }
        self.used.set(start + size);
        (self.base.wrapping_add(start), size, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        false
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}
