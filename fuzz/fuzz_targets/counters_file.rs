//! Counters files. The fuzzer cannot get a checksum right, so most inputs are taken for the body of a sound file.
#![no_main]

const VARIANTS: [&str; 7] = [
    "--binary fixtures/walk.arm",
    "--binary fixtures/walk.dwarf",
    "--binary fixtures/walk.probe",
    "--binary fixtures/walk.dwarf --format text --ignore-stack-samples",
    "--binary fixtures/walk.dwarf --format bolt",
    "--binary built/walk.mapped --format propeller",
    "--format counters",
];

fn framed(contents: &[u8]) -> Vec<u8> {
    let version = 1 + (contents.len() / VARIANTS.len() % 2) as u32;
    let length = contents.len() as u64;
    let mut file = [&b"\x89PGC\r\n\x1a\n"[..], &version.to_le_bytes(), &length.to_le_bytes(), contents].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&file);
    file.extend(checksum.sum().to_le_bytes());
    file
}

fn with_header(body: &[u8]) -> Vec<u8> {
    let size = [0, 7, 14].map(|shift| (body.len() >> shift) as u8 | 0x80);
    [&b"\x01\x01\x07\x04/app\x01\x02\x01"[..], &size, &[0], &zstd::bulk::compress(body, 1).unwrap()].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = match bytes {
        [0x89, ..] => bytes.to_vec(),
        [0x8a, contents @ ..] => framed(contents),
        body => framed(&with_header(body)),
    };
    profgen_fuzz::convert(&file, "convert --ignore-build-id", &VARIANTS);
});
