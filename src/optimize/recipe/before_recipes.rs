//! Reads a kept folder from before there were recipes. It has the profiles under today's names, and a script with flags.

use crate::base::Result;
use crate::convert::on_workers;
use crate::optimize::folder::Folder;
use crate::optimize::method::{Guidance, Marks, Method};

/// The method that its profiles call for, without a layout. Gives `None` if the folder has no profile.
pub(in crate::optimize) fn method_of_old_folder(folder: &Folder) -> Result<Option<Method>> {
    let for_llvm = folder.file(Folder::LLVM_PROFILE);
    let marks = if for_llvm.exists() {
        on_workers(|| Ok(Marks::of(&crate::profile_tools::read(&for_llvm)?)))?
    } else if folder.file(Folder::GCC_PROFILE).exists() {
        Marks::default()
    } else {
        return Ok(None);
    };
    Ok(Some(Method { guidance: Guidance::Samples, marks, ..Method::default() }))
}
