import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Confluent's Parallel Consumer in key order. Its arguments are the brokers, the topic, the URL and the concurrency. */
public final class ParallelCalls {
    private ParallelCalls() {}

    public static void main(String[] arguments) {
        System.setProperty("http.maxConnections", arguments[3]);
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", arguments[0],
                "group.id", arguments[1] + "-parallel",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", "false",
                "max.poll.records", "2000");
        ParallelStreamProcessor<String, String> processor = ParallelStreamProcessor.createEosStreamProcessor(
                ParallelConsumerOptions.<String, String>builder()
                        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                        .maxConcurrency(Integer.parseInt(arguments[3]))
                        .consumer(new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer()))
                        .build());
        processor.subscribe(List.of(arguments[1]));
        processor.poll(context -> post(URI.create(arguments[2]), context.getSingleConsumerRecord()));
    }

    private static void post(URI url, ConsumerRecord<String, String> record) {
        String version = new String(record.headers().lastHeader("version").value(), StandardCharsets.UTF_8);
        try {
            HttpURLConnection connection = (HttpURLConnection) url.toURL().openConnection();
            connection.setRequestProperty("Keylane-Key", record.key());
            connection.setRequestProperty("Keylane-Version", version);
            connection.setRequestProperty("Idempotency-Key", Long.toString(record.offset()));
            connection.setDoOutput(true);
            connection.getOutputStream().write(record.value().getBytes(StandardCharsets.UTF_8));
            connection.getInputStream().close();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
