"""The sizes at which a route changes, and the limits on loops. Tests lower them, so small data reach them all."""

# Blocks.

#: Stored cells to a block that is a view, which can be many.
VIEWED_CELLS = 1 << 22
#: Stored cells to a block that is copied: few enough to stay in cache.
COPIED_CELLS = 1 << 19
#: Cells to a block on a device: enough to keep it busy, and few enough for a small one.
DEVICE_CELLS = 1 << 26
#: Cells that a device converts to float64 at a time.
DEVICE_STRIP_CELLS = 1 << 24
#: Terms that a device adds up in float32 before their sum joins the others in float64.
DEVICE_RUN = 4096
#: The number of lines from which the genotype kernel's tables pay off.
LEAST_PACKED_LINES = 1024
#: Genotype calls that are unpacked at a time.
UNPACKED_CELLS = 1 << 19
#: Strips of 32 variants whose Gram sums are added up in float32, and which are held as quartets meanwhile.
GENOTYPE_STRIPS = 384
#: Variants that one thread prunes at a time, at the least.
PRUNED_RUN = 4096
#: A frame of up to so many cells is converted once.
WHOLE_FRAME_CELLS = 1 << 22
#: A larger frame is slow to slice, so its blocks have at least so many cells.
FRAME_BLOCK_CELLS = 1 << 20
#: Sparse entries that are checked or sliced at a time.
SPARSE_STRIP = 1 << 22
#: Bytes of Dask's chunks that one task may join into whole rows or columns. Beyond that, Dask rechunks them first.
JOINED_BYTES = 2.6e8

# Reading files.

#: How long a web server may send nothing.
STALLED_SECONDS = 300
#: The least and the most bytes of a file that are parsed at a time.
CHUNK_BYTES = (1 << 16, 1 << 24)
#: What is read of a text file's start to guess its layout.
SAMPLE_CHARACTERS = 1 << 18
#: What is read of a text file's end to find footnotes.
TAIL_BYTES = 1 << 14
#: The longest line of a text file.
LINE_BYTES = 32_000_000
#: The share of the budget that parsed numbers may take before they move to a temporary file.
PARSED_SHARE = 1 / 8
#: A file of up to so many bytes is mapped whole, which makes its rows and columns both cheap.
MAPPED_WHOLE_BYTES = 1 << 25
#: Bytes of a larger file that are mapped at a time.
MAPPED_BYTES = 1 << 24
#: Bytes of a grid or a raster that may be read at a time, so as to take its chunks or tiles whole.
STRIP_BYTES = 1 << 26

# What is held in memory. More stays on disk, or goes to a temporary file.

#: Bytes of a transposed table.
TRANSPOSED_BYTES = 64e6
#: Bytes of images.
IMAGE_BYTES = 256e6
#: Bytes of an HDF5 dataset.
HDF5_BYTES = 3e7
#: Bytes of packed genotypes.
PACKED_BYTES = 64e6
#: Bytes of the chosen genes of sparse counts, once they are prepared.
HELD_BYTES = 1.5e8
#: Bytes of batches that come only once.
SPOOLED_BYTES = 1 << 27
#: Bytes of such batches that a fit keeps at all, if one pass will do.
KEPT_BATCH_BYTES = 1 << 30
#: The share of those that is fitted as a trial, if the others are like them.
TRIAL_SHARE = 1 / 16

# Screening.

#: A table of up to so many rows and cells is judged whole, and its fit uses the numbers that were read for that.
WHOLE_GLIMPSE_ROWS = 5000
WHOLE_GLIMPSE_CELLS = 1 << 20
#: The most rows and cells by which a larger table is judged.
GLIMPSED_ROWS = 5000
GLIMPSED_CELLS = 50_000
#: Cells that are searched for totals.
SEARCHED_CELLS = 50_000_000

# Solving and scoring.

#: The general route's set-up takes ten times as long as the scores of one row, so up to this many cells go round it.
FEW_CELLS = 20_000
#: Cells up to which float32 sums and early stopping would save too little to be worth their rounding.
SMALL_CELLS = 500_000
#: Up to so many cells, with a shorter side up to this, BLAS has too little work for its threads to be worth limiting.
TINY_CELLS = 250_000
TINY_SIDE = 64
#: From so many columns, a fit and its model do without the empty ones, if those are the majority.
COMPACT_WIDTH = 1024
#: Empty columns are sought up to so many stored cells for each column. Beyond that they cost less than the search.
COMPACT_CELLS = 200
#: Gram sums may round to 16 bits from this length of a line.
ROUNDED_LENGTH = 192
#: Gram sums of float64 may be taken in float32 from this length of a line.
FLOAT32_LENGTH = 48
#: Gram sums are rounded only if they are this many times the work of the sample that decides.
ROUNDED_WORK = 250
#: Multiplications below which every residual is measured rather than probed.
CHEAP_AUDIT = 3e7
#: Multiplications that are worth waking a thread for.
THREAD_WORK = 2.5e6
#: Multiplications beyond which the residuals of an explicit matrix's eigenpairs are probed, where that is enough.
CHEAP_MEASURE = 5e8
#: The order from which eigenpairs are found one by one, sooner than all together by QR steps.
TRIDIAGONAL_ORDER = 110
#: The order from which float32 speeds that up by more than it then costs to refine the result.
SINGLE_ORDER = 300
#: Bytes of a matrix up to which its triangle stays in cache, and the kernel reduces it sooner than LAPACK.
SWEPT_BYTES = 4.6e7
#: The order from which Lanczos finds a few eigenpairs of a matrix sooner.
LANCZOS_ORDER = 400
#: The most rows and columns from which a robust fit starts.
START_ROWS = 500
START_COLUMNS = 1000
#: The most steps that a rotation takes.
MAX_ROTATION_SWEEPS = 5000

# Gaps.

#: Cells up to which each pair of variables has the means and deviations of its own rows.
CORRELATED_CELLS = 100_000
#: The shorter side of a table up to which each pair has a share of its own, even if the gaps are scattered.
PAIRED_ORDER = 1500
#: The most variables whose matrix, estimated around missing values, is mended if it has negative eigenvalues.
MENDED_ORDER = 320
#: The most variables whose moments are found by maximum likelihood, where the gaps are not at random.
LIKELIEST_ORDER = 128
#: The most rounds in which an iterative fit fills the gaps.
MAX_FILL_ROUNDS = 1000

# What a model keeps.

#: A fit measures so many rows for the outlier limits, if its table has at least half as many.
SAMPLED_ROWS = 1000
#: Of a wide table, a fit measures up to so many rows in any case.
FEW_SAMPLED_ROWS = 200
#: Variables up to which a model keeps their covariance matrix.
KEPT_ORDER = 150

# Plots, the report and `explain`.

#: Beyond this many rows, a plot shows a sample.
PLOTTED_ROWS = 2_000_000
#: The most rows that a report holds.
REPORTED_ROWS = 50_000
#: The most bytes that a report's data take once they are packed.
REPORTED_BYTES = 9e6
#: Cells that `explain` reads at a time.
EXPLAIN_STRIP_CELLS = 1 << 19
#: Multiplications beyond which `explain` leaves out its check by an SVD.
EXPLAIN_SVD_WORK = 1e10
