"""Local disk, HDFS and S3 behind one protocol."""
