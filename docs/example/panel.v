// Classifies a reading whenever `strobe` is high, and lights one LED per class until the next answer.
module panel (
  input  wire       clk,
  input  wire       rst,
  input  wire       strobe,
  input  wire [3:0] heat,
  input  wire [3:0] load,
  output reg  [2:0] leds
);
  wire       done;
  wire [1:0] speed;

  fan classifier (
    .clk_i(clk), .rst_i(rst), .valid_i(strobe), .x_i({load, heat}),
    .valid_o(done), .class_o(speed)
  );

  always @(posedge clk)
    if (rst) leds <= 3'b000;
    else if (done) leds <= 3'b001 << speed;
endmodule
