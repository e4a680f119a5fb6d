"""`jobkit cluster`: the playbooks behind one command, and the doctor."""
