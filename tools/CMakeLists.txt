muster_program(muster cli muster_rpc muster_launch muster_report CLI11::CLI11)
