//! The constants and layouts of Linux perf events and of perf.data files, shared by their reader and their writer.
//!
//! The kernel's part is described in perf_event_open(2), and the file's part in perf's `perf.data-file-format.txt`.
//! Names follow those documents, without their prefixes. All numbers are little-endian.

pub mod attribute;
pub mod file;
pub mod record;
