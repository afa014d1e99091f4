def segment_names(m): return ()
